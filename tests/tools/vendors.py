"""The rows of the probe tables, and the real releases that they are checked against."""
import dataclasses
import functools
import json
import re
import subprocess
import sysconfig
from pathlib import Path

from tools.session import BUILD, ROOT

FETCHED = ROOT / "build/runtimes"
DISTRIBUTION = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
CUDA_12, CUDA_13 = (FETCHED / f"cuda-{major}/targets/x86_64-linux" for major in (12, 13))
ZE_DRIVER = BUILD / "tests/standins/libze_standin.so"
FLAGS = ["-D__HIP_PLATFORM_AMD__", "-DCL_TARGET_OPENCL_VERSION=300", "-w"]

HIP_GEOMETRY = """hipFunction_t f, uint32_t globalWorkSizeX, uint32_t globalWorkSizeY,
    uint32_t globalWorkSizeZ, uint32_t localWorkSizeX, uint32_t localWorkSizeY,
    uint32_t localWorkSizeZ, size_t sharedMemBytes, hipStream_t hStream, void **kernelParams,
    void **extra, hipEvent_t start, hipEvent_t stop"""
ZE_EVENTS = "void *hSignalEvent, uint32_t numWaitEvents, void *phWaitEvents"
ZE_LISTS = "void *hCommandListImmediate, uint32_t numCommandLists, void *phCommandLists"
REGISTRATION = "void **handle, const char *hostFun, char *deviceFun, const char *deviceName"
# Only the vendor's own compiler sees those of CUDA and HIP. Level Zero's came after Debian 12's
# header, and conda-forge has the loader alone.
MORE_PROTOTYPES = {
    "CUDA runtime": f"""
        void __cudaRegisterFunction({REGISTRATION});
        void __cudaUnregisterFatBinary(void **handle);
        int __cudaGetKernel(void **kernel, const void *hostFun);""",
    "HIP": f"""
        void __hipRegisterFunction({REGISTRATION});
        void __hipUnregisterFatBinary(void **handle);
        int hipExtModuleLaunchKernel({HIP_GEOMETRY}, uint32_t flags);
        int hipHccModuleLaunchKernel({HIP_GEOMETRY});""",
    "Level Zero": "".join(
        f'extern "C" int ze{prototype};'
        for prototype in (
            "CommandListAppendLaunchKernelWithParameters(void *hCommandList, void *hKernel,"
            f" const ze_group_count_t *pGroupCounts, void *pNext, {ZE_EVENTS})",
            "CommandListAppendLaunchKernelWithArguments(void *hCommandList, void *hKernel,"
            " ze_group_count_t groupCounts, ze_group_count_t groupSizes, void *pArguments,"
            f" void *pNext, {ZE_EVENTS})",
            f"CommandListImmediateAppendCommandListsExp({ZE_LISTS}, {ZE_EVENTS})",
            f"CommandListImmediateAppendCommandListsWithParameters({ZE_LISTS}, void *pNext,"
            f" {ZE_EVENTS})",
            "CommandListAppendHostFunction(void *hCommandList, void *pfnHostFunction,"
            f" void *pUserData, void *pNext, {ZE_EVENTS})",
            "CommandListAppendMemoryCopyWithParameters(void *hCommandList, void *dstptr,"
            f" void *srcptr, size_t size, void *pNext, {ZE_EVENTS})",
            "CommandListAppendMemoryFillWithParameters(void *hCommandList, void *ptr,"
            f" void *pattern, size_t pattern_size, size_t size, void *pNext, {ZE_EVENTS})",
            "CommandListHostSynchronize(void *hCommandList, uint64_t timeout)",
            "DeviceSynchronize(void *hDevice)",
            "CommandListCreateCloneExp(void *hCommandList, void **phClonedCommandList)",
            "CommandListUpdateMutableCommandKernelsExp(void *hCommandList, uint32_t numKernels,"
            " uint64_t *pCommandId, void **phKernels)",
            "CommandListBeginGraphCaptureExt(void *hCommandList, void *pNext)",
            "CommandListBeginCaptureIntoGraphExt(void *hCommandList, void *hGraph, void *pNext)",
            "CommandListEndGraphCaptureExt(void *hCommandList, void *pNext, void **phGraph)",
            "CommandListAppendGraphExt(void *hCommandList, void *hGraph, void *pNext,"
            f" {ZE_EVENTS})",
            "GraphInstantiateExt(void *hGraph, void *pNext, void **phExecutableGraph)",
            "GraphDestroyExt(void *hGraph)",
            "ExecutableGraphDestroyExt(void *hGraph)",
        )
    ),
}


@dataclasses.dataclass
class Row:
    table: str
    function: str
    symbol: str
    category: str  # Empty for a row that makes no slice.
    positions: dict[str, int]


@dataclasses.dataclass(frozen=True)
class Release:
    table: str
    name: str
    library: Path
    header: str = ""  # Empty if it comes without one.
    include_folders: tuple[Path, ...] = ()

    @property
    def flags(self) -> list[str]:
        # With this, cuda.h also declares the earlier versions of its functions.
        versions = ["-D__CUDA_API_VERSION_INTERNAL"] if self.table == "CUDA driver" else []
        return FLAGS + versions + [f"-I{folder}" for folder in self.include_folders]


def cuda_releases(name: str, home: Path) -> list[Release]:
    include, lib = (home / "include",), home / "lib"
    runtime = lib / f"libcudart.so.{name.split('.')[0]}"
    return [
        Release("CUDA driver", name, lib / "stubs/libcuda.so", "cuda.h", include),
        Release("CUDA runtime", name, runtime, "cuda_runtime_api.h", include),
    ]


def nvtx_release(name: str, library: str, header: str) -> Release:
    home = FETCHED / f"nvtx-{name.split('.')[0]}/targets/x86_64-linux"
    return Release("NVTX", name, home / "lib" / library, header, (home / "include",))


ZE_HEADER = "level_zero/ze_api.h"
NCCL_INCLUDE = (FETCHED / "nccl/include", CUDA_12 / "include")
RELEASES = [
    *cuda_releases("13.2", CUDA_13),
    *cuda_releases("12.9", CUDA_12),
    Release("HIP", "distribution", DISTRIBUTION / "libamdhip64.so", "hip/hip_runtime_api.h"),
    Release("HIP", "6.3", FETCHED / "hip/lib/libamdhip64.so"),
    Release("OpenCL", "distribution", DISTRIBUTION / "libOpenCL.so", "CL/cl.h"),
    Release("Level Zero", "distribution", DISTRIBUTION / "libze_loader.so", ZE_HEADER),
    Release("Level Zero", "1.33", FETCHED / "level-zero/lib/libze_loader.so.1", ZE_HEADER),
    Release("NCCL", "2.32", FETCHED / "nccl/lib/libnccl.so", "nccl.h", NCCL_INCLUDE),
    nvtx_release("12.8", "libnvToolsExt.so.1", "nvToolsExt.h"),
    nvtx_release("13.2", "libnvtx3interop.so.1", "nvtx3/nvToolsExtPayload.h"),
]


@functools.cache
def rows_of(table: str) -> list[Row]:
    lines = subprocess.check_output([BUILD / "tests/list_rows"], text=True).splitlines()
    return [row for line in lines if (row := Row(**json.loads(line))).table == table]


@functools.cache
def exports_of(library: Path) -> set[str]:
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" [TW] (\w+)", symbols))


def parameters_in(text: str) -> list[tuple[str, str]]:
    """The type and the name of each."""
    # A callback's own parameter list has commas too.
    text = re.sub(r"\(\s*\*\s*(\w+)\)\s*\([^()]*\)", r"(*) \1", text)
    words = [part.split("=")[0].strip() for part in text.split(",")]
    matches = [re.fullmatch(r"(.*?)(\w*)(?:\[\])?", word, re.DOTALL) for word in words]
    return [(match[1], match[2]) for match in matches if match and match[0] not in ("", "void")]


def declared_in(source: str, release: Release) -> dict[str, list[tuple[str, str]]]:
    header = subprocess.check_output(
        ["g++", "-E", "-P", "-xc++", *release.flags, "-"], input=source, text=True
    )
    wanted = {row.function for row in rows_of(release.table)}
    found: dict[str, list[tuple[str, str]]] = {}
    for name, parameters in re.findall(
        r"\b(\w+)\s*\(((?:[^;{}()]|\([^;{}()]*\))*)\)\s*(?:__attribute__\s*\(\([^;]*)?;", header
    ):
        # The first mention is the declaration; later ones are calls from C++ wrappers.
        if name in wanted:
            found.setdefault(name, parameters_in(parameters))
    return found


@functools.cache
def declarations_of(release: Release) -> tuple[str, dict[str, list[tuple[str, str]]]]:
    """Source that declares the release's functions with rows, and their parameters."""
    source = f"#include <{release.header}>\n"
    declared = declared_in(source, release)
    for prototype in MORE_PROTOTYPES.get(release.table, "").split(";")[:-1]:
        start, _, parameters = prototype.strip().partition("(")
        if (name := start.split()[-1]) not in declared:
            source += f"{prototype};\n"
            declared[name] = parameters_in(parameters.removesuffix(")"))
    return source, declared
