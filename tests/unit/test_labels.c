/* What the cgroup paths of container runtimes, Kubernetes and Slurm say. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "trace/labels.h"

#define ID "3f4e9c0a7b1d2e5f60718293a4b5c6d7e8f90a1b2c3d4e5f60718293a4b5c6d7"
#define OUTER_ID "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define UID "0f8a1c2e-77b3-4d59-9e10-5c6d7e8f9a0b"
#define SYSTEMD_UID "0f8a1c2e_77b3_4d59_9e10_5c6d7e8f9a0b"

static void expect_labels(const char *cgroup, const char *container, const char *pod, const char *job)
{
    g_autofree char *found_container = labels_container_id(cgroup);
    g_autofree char *found_pod = labels_pod_uid(cgroup);
    g_autofree char *found_job = labels_slurm_job(cgroup);

    assert_string_equal(found_container ?: "none", container ?: "none");
    assert_string_equal(found_pod ?: "none", pod ?: "none");
    assert_string_equal(found_job ?: "none", job ?: "none");
}

static void docker_gives_a_container(void **state UNUSED)
{
    expect_labels("/docker/" ID, ID, NULL, NULL);
    expect_labels("/system.slice/docker-" ID ".scope", ID, NULL, NULL);
}

static void podman_gives_a_container_and_no_pod(void **state UNUSED)
{
    expect_labels("/machine.slice/libpod-" ID ".scope/container", ID, NULL, NULL);
    expect_labels("/machine.slice/machine-libpod_pod_" OUTER_ID ".slice/libpod-" ID ".scope", ID, NULL, NULL);
}

static void kubernetes_gives_a_pod_with_either_cgroup_driver(void **state UNUSED)
{
    expect_labels("/kubepods/burstable/pod" UID "/" ID, ID, UID, NULL);
    expect_labels("/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" SYSTEMD_UID
                  ".slice/cri-containerd-" ID ".scope",
                  ID, UID, NULL);
    expect_labels("/kubepods.slice/kubepods-pod" SYSTEMD_UID ".slice/crio-" ID ".scope", ID, UID, NULL);
    expect_labels("/system.slice/containerd.service/kubepods-pod" SYSTEMD_UID ".slice:cri-containerd:" ID, ID,
                  UID, NULL);
}

static void innermost_container_wins(void **state UNUSED)
{
    expect_labels("/docker/" OUTER_ID "/kubepods/pod" UID "/" ID, ID, UID, NULL);
}

static void slurm_gives_a_job_under_either_cgroup_version(void **state UNUSED)
{
    expect_labels("/slurm/uid_1000/job_81/step_0/task_3", NULL, NULL, "81");
    expect_labels("/system.slice/slurmstepd.scope/job_4242/step_batch/user/task_0", NULL, NULL, "4242");
}

static void look_alikes_give_nothing(void **state UNUSED)
{
    static const char *const paths[] = {
        "",
        "/",
        "/user.slice/user-1000.slice/session-3.scope",
        ("/docker/" ID "0"),
        "/docker/3f4e9c0a7b1d",
        "/kubepods/pod0f8a1c2e-77b3",
        "/kubepods/pod",
        "/batch/job_81",
        "/slurm/uid_0/job_",
        "/system.slice/slurmd.service",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        expect_labels(paths[i], NULL, NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(docker_gives_a_container),
        cmocka_unit_test(podman_gives_a_container_and_no_pod),
        cmocka_unit_test(kubernetes_gives_a_pod_with_either_cgroup_driver),
        cmocka_unit_test(innermost_container_wins),
        cmocka_unit_test(slurm_gives_a_job_under_either_cgroup_version),
        cmocka_unit_test(look_alikes_give_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
