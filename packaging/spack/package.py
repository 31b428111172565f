"""Farside for Spack 1.0 or later. docs/installing.md says how to use it."""

from spack.package import *
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Farside(AutotoolsPackage):
    """Farside replaces the one-sided communication of an installed MPI. Programs stay as they are."""

    # It is built from the tarball that "make dist" writes, or from a clone by "spack develop".
    url = "file:///farside-1.0.0.tar.gz"
    manual_download = True

    license("BSD-3-Clause")

    version("1.0.0")

    variant("verbs", default=True, description="The transport on rdma-core")
    variant("uct", default=False, description="The transport on UCX")
    variant("ofi", default=False, description="The transport on libfabric")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    for tool in ("autoconf", "automake", "libtool", "m4", "pkgconfig"):
        depends_on(tool, type="build")

    depends_on("mpi@3:")
    depends_on("hwloc@2.1:")
    depends_on("elfutils")
    depends_on("rdma-core", when="+verbs")
    depends_on("ucx", when="+uct")
    depends_on("libfabric@1.17:", when="+ofi")

    requires("platform=linux")

    def autoreconf(self, spec: Spec, prefix: Prefix) -> None:
        # autogen.sh also lists the sources, which autoreconf alone would not.
        Executable("./autogen.sh")()

    def configure_args(self) -> list[str]:
        arguments = [f"--with-mpi={self.spec['mpi'].mpicc}"]
        for transport in ("verbs", "uct", "ofi"):
            arguments += self.with_or_without(transport)
        return arguments

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("PYTHONPATH", self.prefix.lib.farside.python)
