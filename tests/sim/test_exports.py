"""The library as a tracer and a dynamic loader see it."""

import ctypes
import platform
import re

import pytest
from elftools.elf.elffile import ELFFile

from tools.native import ROOT, compile_host

PLAIN = """
    EventSynchronize CtxSynchronize CtxSynchronize_v2 MemAlloc_v2 MemAllocPitch_v2 MemAllocManaged
    MemFree_v2 MemCreate MemRelease MemMap MemUnmap Init CtxSetCurrent CtxPushCurrent_v2
    CtxPopCurrent_v2 CtxCreate_v2 CtxCreate_v3 CtxCreate_v4 CtxDestroy_v2 DevicePrimaryCtxRetain
    DevicePrimaryCtxRelease CtxGetCurrent CtxGetDevice CtxGetDevice_v2 DeviceGetUuid
    DeviceGetUuid_v2 ModuleGetFunction LibraryGetKernel KernelGetFunction ModuleUnload
    LibraryUnload GetProcAddress GetProcAddress_v2 Launch LaunchGrid LaunchGridAsync
    LaunchCooperativeKernelMultiDevice
"""
WITH_PTSZ = """
    LaunchKernel LaunchKernelEx LaunchCooperativeKernel GraphLaunch StreamSynchronize
    MemcpyHtoDAsync_v2 MemcpyDtoHAsync_v2 MemcpyDtoDAsync_v2 MemcpyHtoAAsync_v2 MemcpyAtoHAsync_v2
    MemcpyPeerAsync MemcpyAsync MemcpyBatchAsync MemcpyBatchAsync_v2 MemcpyWithAttributesAsync
    Memcpy2DAsync_v2 Memcpy3DAsync_v2 Memcpy3DPeerAsync MemAllocAsync MemAllocFromPoolAsync
    MemFreeAsync StreamBeginCapture StreamBeginCapture_v2 StreamBeginCaptureToGraph
    StreamEndCapture EventRecord EventRecordWithFlags StreamWaitEvent Memcpy3DBatchAsync
    Memcpy3DBatchAsync_v2 Memcpy3DWithAttributesAsync
"""
WITH_PTDS = """
    MemcpyHtoD_v2 MemcpyDtoH_v2 MemcpyDtoD_v2 MemcpyHtoA_v2 MemcpyAtoH_v2 MemcpyPeer Memcpy
    Memcpy2D_v2 Memcpy2DUnaligned_v2 Memcpy3D_v2 Memcpy3DPeer
"""
EXPECTED = {
    f"cu{name}{variant}"
    for names, suffix in [(PLAIN, ""), (WITH_PTSZ, "_ptsz"), (WITH_PTDS, "_ptds")]
    for name in names.split()
    for variant in ("", suffix)
}


def exports(library):
    """Each exported function's address and first bytes."""
    with library.open("rb") as file:
        elf = ELFFile(file)
        text = elf.get_section_by_name(".text")
        code = text.data()
        return {
            symbol.name: (symbol["st_value"], code[symbol["st_value"] - text["sh_addr"] :][:12])
            for symbol in elf.get_section_by_name(".dynsym").iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF"
        }


def check_exports(found):
    assert found.keys() >= EXPECTED
    assert all(name.startswith("cu") for name in found)
    assert len({address for address, _ in found.values()}) == len(found)


def test_every_variant_has_its_own_address(node):
    check_exports(exports(node.library))


def test_it_builds_for_the_other_architecture(tmp_path):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    sources = sorted((ROOT / "otel_cuda/sim/driver").glob("*.c"))
    library = tmp_path / "libcuda.so.1"
    compile_host(["-shared", "-fPIC", "-fvisibility=hidden", "-s", *sources], library, other)
    check_exports(exports(library))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the prologue is x86-64 code")
def test_exports_open_like_the_real_drivers(node):
    for name, (_, code) in exports(node.library).items():
        assert re.match(rb"\x81\x3d.{8}(\x74|\x0f\x84)", code, re.DOTALL), name


def test_look_up_honours_the_version_and_the_stream_flag(run):
    def workload():
        driver = ctypes.CDLL("libcuda.so.1")
        for name, version, flags, symbol, status in [
            (b"cuCtxCreate", 3020, 0, "cuCtxCreate_v2", 0),
            (b"cuCtxCreate", 12000, 0, "cuCtxCreate_v3", 0),
            (b"cuCtxCreate", 13000, 2, "cuCtxCreate_v4", 0),
            (b"cuLaunchKernel", 12000, 1, "cuLaunchKernel", 0),
            (b"cuLaunchKernel", 12000, 2, "cuLaunchKernel_ptsz", 0),
            (b"cuMemcpyHtoD", 12000, 2, "cuMemcpyHtoD_v2_ptds", 0),
            (b"cuMemcpyBatchAsync", 12080, 2, "cuMemcpyBatchAsync_ptsz", 0),
            (b"cuMemcpyBatchAsync", 13000, 0, "cuMemcpyBatchAsync_v2", 0),
            (b"cuNothing", 12000, 0, None, 1),
            (b"cuMemAllocAsync", 9000, 0, None, 2),
        ]:
            address, found = ctypes.c_void_p(), ctypes.c_int()
            arguments = name, ctypes.byref(address), version, ctypes.c_uint64(flags)
            assert driver.cuGetProcAddress(*arguments) == (0 if symbol else 500)
            assert driver.cuGetProcAddress_v2(*arguments, ctypes.byref(found)) == 0
            exported = symbol and ctypes.cast(driver[symbol], ctypes.c_void_p).value
            assert (address.value, found.value) == (exported, status), symbol

    run(workload)


@pytest.mark.parametrize("argument", [0, 8, 2**64 - 1])
def test_no_export_follows_a_made_up_handle_or_a_null_pointer(node, run, argument):
    def workload(names, argument):
        from otel_cuda.sim.cuda import Gpu

        gpu = Gpu()
        for name in names:
            gpu.bind()
            gpu.call(name, *[argument] * 11)

    names = sorted(exports(node.library))
    if argument:
        # Only handles and copied addresses can be checked; other pointers are taken on trust.
        checked = (
            r"Synchronize|Query|Destroy|Unload|Free|Record|Launch(?!KernelEx|.*MultiDevice)"
            r"|cuMemcpy(?!2D|3D|Batch)"
        )
        names = [name for name in names if re.search(checked, name)]
    run(workload, [name for name in names if "PrimaryCtxRelease" not in name], argument)
    assert len(node.tallies()[0].calls) > 40
