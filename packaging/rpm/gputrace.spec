# Only where systemd's RPM macros are absent, as on Debian.
%{!?_unitdir:%global _unitdir %{_prefix}/lib/systemd/system}

Name:           gputrace
Version:        0.1.0
Release:        1%{?dist}
Summary:        Finds lifecycle bugs in GPU programs
# The source has no licence file. This is SPDX's word for making no statement.
License:        NOASSERTION
# `make dist` writes this archive.
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64

BuildRequires:  bpftool
BuildRequires:  clang
BuildRequires:  gawk
BuildRequires:  gcc
BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  pkgconfig(glib-2.0)
BuildRequires:  pkgconfig(json-c)
BuildRequires:  pkgconfig(libbpf) >= 1.1
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libzstd)
BuildRequires:  pkgconfig(zlib)
BuildRequires:  systemd-rpm-macros
BuildRequires:  zydis-devel >= 4
Suggests:       elfutils-debuginfod-client

%description
gputrace watches unchanged OpenCL, HSA, HIP and CUDA programs through eBPF.
It reports leaked and misused handles and threads, crashes, deadlocks and
growing memory, each with the stacks that led to it.

The package also holds a systemd unit for the Prometheus exporter, which is
neither enabled nor started on installation.

%prep
%setup -q

%build
# A newer compiler's new warnings must not stop a package build.
%make_build WERROR=

%install
%make_install PREFIX=%{_prefix} UNITDIR=%{_unitdir} DOCDIR=%{_docdir}/%{name}

%if %{defined systemd_preun}
%preun
%systemd_preun gputrace-exporter.service

%postun
%systemd_postun_with_restart gputrace-exporter.service
%endif

%files
%{_bindir}/gputrace
%{_prefix}/libexec/gputrace/
%{_unitdir}/gputrace-exporter.service
%{_datadir}/bash-completion/completions/gputrace
%{_datadir}/gputrace/
%{_mandir}/man1/gputrace.1*
%doc %{_docdir}/%{name}/
