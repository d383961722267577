import pytest

from harness import attach, start, trace

builds = pytest.mark.parametrize(
    "threads", ["threads", "threads-static", pytest.param("conda/threads-old-glibc", marks=pytest.mark.conda)]
)
failed_joins = pytest.mark.parametrize("join", ["try", "timed", "clock", "cancelled"])


@builds
def test_every_kind_of_join_is_counted(threads):
    run = trace(threads, "every_join")
    run.expect_clean()
    assert run.threads("created", "joined", "detached", "running") == (350, 350, 0, 0)
    assert run.coverage["complete"]


@builds
def test_every_way_to_detach_is_counted(threads):
    run = trace(threads, "every_detach")
    run.expect_clean()
    assert run.threads("created", "joined", "detached", "running") == (250, 0, 250, 0)


@pytest.mark.short
@builds
def test_leak_names_the_line_that_created_the_threads(threads):
    leak = trace(threads, "never_joined").expect_one("thread-leak")
    assert leak.pick("severity", "count", "module") == ("warning", 4, threads.split("/")[-1])
    assert leak.stack("created").passes("never-joined")
    assert "main" in leak.stack("created").functions


@builds
def test_c11_thread_leaks_too(threads):
    leak = trace(threads, "c11_never_joined").expect_one("thread-leak")
    assert leak.stack("created").passes("c11-never-joined")


@failed_joins
def test_join_that_failed_and_was_never_retried_is_a_leak(join):
    leak = trace("threads", "join_given_up", join).expect_one("thread-leak")
    assert leak["count"] == 1
    assert leak.stack("created").passes("join-given-up")


@failed_joins
def test_join_that_failed_and_was_retried_counts_once(join):
    run = trace("threads", "join_retried", join)
    run.expect_clean()
    assert run.threads("created", "joined") == ((2, 2) if join == "cancelled" else (1, 1))


@builds
def test_default_attributes_detach_until_they_are_changed_back(threads):
    run = trace(threads, "default_detached")
    leak = run.expect_one("thread-leak")
    assert leak.stack("created").passes("joinable-again")
    assert run.threads("created", "detached") == (4, 3)


def test_failed_create_lends_its_stack_to_no_other_thread():
    run = trace("threads", "no_room_for_stack")
    assert run.expect_one("thread-leak").stack("created").passes("after-failed-create")
    assert run.threads("created") == (1,)


def test_create_that_fails_after_its_clone_is_no_leak():
    trace("threads", "no_such_cpu").expect_clean()


def test_thread_joined_by_an_exit_handler_is_no_leak():
    run = trace("threads", "joined_by_exit_handler")
    run.expect_clean()
    assert run.threads("created", "joined") == (1, 1)


def test_pool_that_runs_at_exit_is_no_leak():
    run = trace("threads", "pool_runs_at_exit")
    run.expect_clean()
    assert run.threads("created", "running") == (6, 6)


def test_forked_child_is_not_blamed_for_its_parents_threads():
    run = trace("threads", "fork_before_join")
    run.expect_clean()
    assert len(run.processes) == 2


@pytest.mark.short
def test_threads_older_than_the_attach_raise_no_alarm():
    target = start("threads", "older_than_the_attach").reach("ready")
    run = attach(target)
    target.resume()
    leak = run.wait().expect_one("thread-leak")
    assert leak["count"] == 1
    assert leak.stack("created").passes("after-the-attach")
    assert not run.coverage["complete"]
