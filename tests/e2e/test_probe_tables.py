"""Checks every table row against the vendor's header and the vendor's library.

A generated program calls each function with a telling value for each parameter, chosen by the name
that the header gives it. The recorded arguments must be the ones that those names imply. No call
does anything: no GPU is visible, and the OpenCL objects dispatch to an empty function.
"""
import dataclasses
import math
import re
import subprocess
from pathlib import Path

import pytest

from tools.session import ROOT

STREAM, EVENT, GRAPH = 0x5100, 0x5200, 0x5300
SIZES = {
    "bytesize": 4001,
    "size": 4002,
    "bytecount": 4003,
    "count": 4004,
    "sizebytes": 4005,
    "n": 4006,
    "cb": 4007,
    "width": 101,
    "widthinbytes": 102,
    "height": 7,
    "pipe_packet_size": 103,
    "pipe_max_packets": 9,
}
EXTENT_BYTES = 11 * 13 * 17
VALUES = SIZES | {
    "hstream": STREAM,
    "stream": STREAM,
    "hevent": EVENT,
    "event": EVENT,
    "hgraphexec": GRAPH,
    "graphexec": GRAPH,
    "kind": 2,
    "sharedmem": 96,
    "sharedmembytes": 96,
    "work_dim": 3,
    "griddimx": 2,
    "griddimy": 3,
    "griddimz": 4,
    "blockdimx": 5,
    "blockdimy": 6,
    "blockdimz": 7,
    "globalworksizex": 10,
    "globalworksizey": 18,
    "globalworksizez": 28,
    "localworksizex": 5,
    "localworksizey": 6,
    "localworksizez": 7,
    "global_work_size": "global_size",
    "local_work_size": "local_size",
    "region": "region",
    "errcode_ret": "&status",
}
PRELUDE = """
    #include <cstddef>
    size_t global_size[] = {10, 18, 28}, local_size[] = {5, 6, 7}, region[] = {11, 13, 17};
    int status;
    alignas(16) char scratch[4096];
    template <typename T> T *kept(T value) { static T copy; copy = value; return &copy; }
    long fail() { status = -61; return 0; }
    void *dispatch[256];
    void **object = dispatch;
    void **objects[] = {(void **)&object};
    int prepare() { for (auto &entry : dispatch) entry = (void *)fail; return 0; }
    int prepared = prepare();
"""
GEOMETRY = {"grid": "2,3,4", "block": "5,6,7"}
DRIVER_GEOMETRY = (
    "p.gridDimX = 2; p.gridDimY = 3; p.gridDimZ = 4;"
    "p.blockDimX = 5; p.blockDimY = 6; p.blockDimZ = 7;"
)
RUNTIME_GEOMETRY = "p.gridDim = dim3(2, 3, 4); p.blockDim = dim3(5, 6, 7);"
CONFIGURED = GEOMETRY | {"shared_bytes": 96, "stream": STREAM}
AREA = "p.WidthInBytes = 11; p.Height = 13;"
TO_HOST = "p.srcMemoryType = CU_MEMORYTYPE_ARRAY; p.dstMemoryType = CU_MEMORYTYPE_HOST;"
# How to fill each structure, by its fields' names, and what must then be recorded.
STRUCTURES = {
    "CUlaunchConfig": (
        f"{DRIVER_GEOMETRY} p.sharedMemBytes = 96; p.hStream = (CUstream){STREAM};",
        CONFIGURED,
    ),
    "cudaLaunchConfig_t": (
        f"{RUNTIME_GEOMETRY} p.dynamicSmemBytes = 96;" f"p.stream = (cudaStream_t){STREAM};",
        CONFIGURED,
    ),
    "CUDA_LAUNCH_PARAMS": (DRIVER_GEOMETRY, GEOMETRY),
    "hipLaunchParams": (RUNTIME_GEOMETRY, GEOMETRY),
    "CUDA_MEMCPY2D": (AREA + TO_HOST, {"bytes": 11 * 13, "direction": "DtoH"}),
    "hip_Memcpy2D": (AREA, {"bytes": 11 * 13}),
    "CUDA_MEMCPY3D": (
        AREA + TO_HOST + "p.Depth = 17;",
        {"bytes": EXTENT_BYTES, "direction": "DtoH"},
    ),
    "CUDA_MEMCPY3D_PEER": (AREA + "p.Depth = 17;", {"bytes": EXTENT_BYTES}),
    "cudaMemcpy3DPeerParms": ("p.extent = {11, 13, 17};", {"bytes": EXTENT_BYTES}),
    **{
        name: (
            "p.extent = {11, 13, 17}; p.kind = (decltype(p.kind))2;",
            {"bytes": EXTENT_BYTES, "direction": "DtoH"},
        )
        for name in ("cudaMemcpy3DParms", "hipMemcpy3DParms")
    },
}
# Rows that leave a field out on purpose; the tables say why.
WITHOUT_BYTES = r"Batch|Image|Malloc\w*Array"
WITHOUT_STREAM = r"cudaMemcpy(3D)?BatchAsync|cudaMemPrefetchAsync$"
# Exports that look like work, and are not: queries, graph building, address ranges, interop.
NO_WORK = (
    r"Graph(?!Launch)|Graphics|Get|Retain|AddressFree|External|GreenCtx|CtxWaitEvent"
    r"|MapArray|ReleaseGL|ReleaseEGL|Acquire|Marker|Barrier|EnqueueWaitForEvents|hip_impl"
)


@dataclasses.dataclass
class Vendor:
    table: str
    includes: str
    library: str
    work: str


VENDORS = {
    "cuda-driver": Vendor(
        "cuda_driver.c",
        "#include <cuda.h>",
        "stubs/libcuda.so",
        r"cu(Launch|GraphLaunch|Mem(cpy|set|Alloc|Free|HostAlloc)|\w+Synchronize)",
    ),
    "cuda-runtime": Vendor(
        "cuda_runtime.c",
        "#include <cuda_runtime_api.h>",
        "libcudart.so",
        r"cuda(Launch|GraphLaunch|Mem(cpy|set)|Malloc|Free|\w+Synchronize)",
    ),
    "hip": Vendor(
        "hip.c",
        "#include <hip/hip_runtime_api.h>",
        "libamdhip64.so",
        r"hip\w*(Launch|Memcpy|Memset|Malloc|Free|Synchronize)",
    ),
    "opencl": Vendor("opencl.c", "#include <CL/cl.h>", "libOpenCL.so", r"cl(Enqueue|Finish|Wait)"),
}
HIP_EXTENSION = """
    hipError_t hipExtModuleLaunchKernel(hipFunction_t f, uint32_t globalWorkSizeX,
        uint32_t globalWorkSizeY, uint32_t globalWorkSizeZ, uint32_t localWorkSizeX,
        uint32_t localWorkSizeY, uint32_t localWorkSizeZ, size_t sharedMemBytes,
        hipStream_t hStream, void** kernelParams, void** extra, hipEvent_t start,
        hipEvent_t stop, uint32_t flags);"""


def table_rows(vendor):
    source = (ROOT / "user/runtimes" / vendor.table).read_text()
    return {
        name: category.lower()
        for name, category in re.findall(r'{ "(\w+)", CATEGORY_(\w+)', source)
    }


def prototypes(header):
    found = {}
    for name, parameters in re.findall(
        r"\b((?:cu|hip|cl)\w+)\s*\(((?:[^;{}()]|\([^;{}()]*\))*)\)"
        r"\s*(?:__attribute__\s*\(\([^;]*)?;",
        header,
    ):
        # A callback's own parameter list has commas too.
        parameters = re.sub(r"\(\s*\*\s*(\w+)\)\s*\([^()]*\)", r"(*) \1", parameters)
        words = [part.split("=")[0].strip() for part in parameters.split(",")]
        # The first mention is the declaration; later ones are calls from C++ wrappers.
        found.setdefault(
            name,
            [
                re.fullmatch(r"(.*?)(\w*)(?:\[\])?", word, re.DOTALL).groups()
                for word in words
                if word not in ("", "void")
            ],
        )
    return found


def structure_of(type_text):
    return next((word for word in re.findall(r"\w+", type_text) if word in STRUCTURES), None)


def argument(type_text, name):
    if structure := structure_of(type_text):
        return f"[] {{ {structure} p = {{}}; {STRUCTURES[structure][0]} return kept(p); }}()"
    if "dim3" in type_text:
        return "dim3(5, 6, 7)" if re.search("^block|dimBlocks", name) else "dim3(2, 3, 4)"
    if "Extent" in type_text:
        return "{11, 13, 17}"
    if re.match(r"\s*cl_(command_queue|context|mem|program|kernel)\s*$", type_text):
        return f"({type_text})&object"
    if "const cl_event" in type_text:
        return f"({type_text})objects"
    if name == "num_events":
        return "1"
    if name.startswith("blocking"):
        return "1"
    if name.lower() in VALUES and (isinstance(VALUES[name.lower()], str) or "*" not in type_text):
        return f"({type_text}){VALUES[name.lower()]}"
    return f"({type_text})scratch" if re.fullmatch(r"[^()]*void\s*\*\s*\*\s*", type_text) else "{}"


def expected_direction(function, names):
    if re.search("Memset|Fill", function):
        return "fill"
    if "Peer" in function:
        return "PtoP"
    if ends := re.search(r"Memcpy([HDA])to([HDA])", function):
        return f"{ends[1]}to{ends[2]}".replace("A", "D")
    if verb := re.match(r"clEnqueue(Read|Write|Copy)", function):
        return {"Read": "DtoH", "Write": "HtoD", "Copy": "DtoD"}[verb[1]]
    return "DtoH" if "kind" in names else None


def expected_args(function, category, parameters):
    names = [name.lower() for _, name in parameters]
    args = {"direction": expected_direction(function, names)}
    if category in ("copy", "alloc") and not re.search(WITHOUT_BYTES, function):
        factors = [SIZES[name] for name in names if name in SIZES]
        factors += [EXTENT_BYTES for name in names if name in ("extent", "region")]
        bits = re.search(r"Memset(?:D2)?D(\d+)", function)
        args["bytes"] = math.prod(factors) * (int(bits[1]) // 8 if bits else 1) if factors else None
    if {"stream", "hstream"} & set(names) and not re.match(WITHOUT_STREAM, function):
        args["stream"] = STREAM
    if {"griddim", "griddimx", "numblocks", "globalworksizex", "global_work_size"} & set(names):
        args |= GEOMETRY
    if {"sharedmem", "sharedmembytes"} & set(names):
        args["shared_bytes"] = 96
    if {"hgraphexec", "graphexec"} & set(names):
        args["graph"] = GRAPH
    if {"hevent", "event"} & set(names) and not function.startswith("cl"):
        args["event"] = EVENT
    if any(name.startswith("blocking") for name in names):
        args["blocking"] = 1
    if "errcode_ret" in names and function != "clLinkProgram":
        args["result"] = -61
    for type_text, _ in parameters:
        if structure_of(type_text) and "MultiKernel" not in function:
            args |= STRUCTURES[structure_of(type_text)][1]
    return args


@pytest.fixture(params=VENDORS)
def vendor(request):
    vendor = dataclasses.replace(VENDORS[request.param])
    vendor.flags = ["-D__HIP_PLATFORM_AMD__", "-DCL_TARGET_OPENCL_VERSION=300", "-w"]
    folders = ["/usr/lib/x86_64-linux-gnu"]
    if request.param.startswith("cuda"):
        home = request.getfixturevalue("cuda_home")
        vendor.flags.append(f"-I{home}/include")
        folders = [home / "lib64", home / "lib", *folders]
    vendor.library = next(
        path for folder in folders if (path := Path(folder, vendor.library)).exists()
    )
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", vendor.library], text=True)
    vendor.exports = set(re.findall(r" [TW] (\w+)", symbols))
    return vendor


def test_every_export_that_does_work_has_a_row(vendor):
    rows = table_rows(vendor)
    missing = {
        name
        for name in vendor.exports
        if re.match(vendor.work, name)
        and not re.search(NO_WORK, name)
        and re.sub("_(ptsz|ptds|spt)$", "", name) not in rows
        and f"{name}_v2" not in rows
    }
    assert missing == set()


def test_every_row_reads_the_arguments_that_the_header_names(session, vendor):
    includes = vendor.includes + (HIP_EXTENSION if vendor.table == "hip.c" else "")
    header = subprocess.check_output(
        ["g++", "-E", "-P", "-xc++", *vendor.flags, "-"], input=includes, text=True
    )
    declared = prototypes(header)
    rows = {
        name: category
        for name, category in table_rows(vendor).items()
        if name in declared and name in vendor.exports
    }
    assert len(rows) > 0.75 * len(table_rows(vendor))

    calls = "".join(
        f"{name}({', '.join(argument(*each) for each in declared[name])});\n" for name in rows
    )
    source = session.folder / "calls.cpp"
    source.write_text(f"{includes}\n{PRELUDE}\nint main() {{\n{calls}}}\n")
    session.start("g++", *vendor.flags, source, vendor.library, "-o", "calls").finish()
    # The toolkit has the driver's export list only under its link-time name.
    (session.folder / "libcuda.so.1").symlink_to(vendor.library)
    folder = session.folder if vendor.table == "cuda_driver.c" else vendor.library.parent
    session.record("env", f"LD_LIBRARY_PATH={folder}", "./calls")

    recorded = [call for call in session.trace().calls() if call.parent_id is None]
    assert [(call.args["call"], call.category) for call in recorded] == list(rows.items())
    wrong = {}
    for call, (name, category) in zip(recorded, rows.items()):
        expected = expected_args(name, category, declared[name])
        if (actual := {key: call.args.get(key) for key in expected}) != expected:
            wrong[name] = (actual, expected)
    assert wrong == {}
