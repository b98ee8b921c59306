"""Checks every table row against the vendor's headers and the vendor's libraries.

A generated program calls each function with a telling value for each parameter, chosen by the name
that the header gives it. The recorded arguments must be the ones that those names imply. No call
does anything: no GPU is visible, Level Zero has a stand-in driver, the communicator is none, and
the OpenCL objects dispatch to an empty function.
"""
import math
import re

import pytest

from conftest import skip_outside_ci
from tools.vendors import RELEASES, ZE_DRIVER, declarations_of, exports_of, rows_of

STREAM, EVENT, GRAPH, COMMUNICATOR = 0x5100, 0x5200, 0x5300, 0x54000000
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
# For each argument in the trace: its value, and the parameters that give it.
PLAIN = {
    "stream": (STREAM, "hstream stream hcommandlist hcommandlistimmediate hcommandqueue"),
    "event": (EVENT, "hevent event hfence"),
    "graph": (GRAPH, "hgraphexec graphexec hgraph graph"),
    "shared_bytes": (96, "sharedmem sharedmembytes"),
    "count": (3, "numcommandlists numkernels numevents"),
    "communicator": (COMMUNICATOR, "comm"),
    "root": (5, "root"),
    "peer": (6, "peer"),
    # Out of range, so that NCCL refuses before it looks for its peers.
    "rank": (9, "rank myrank"),
    "ranks": (4, "nranks ndev"),
}
VALUES = SIZES | {name: value for value, names in PLAIN.values() for name in names.split()}
VALUES |= {
    "sendcount": SIZES["count"],
    "recvcount": SIZES["count"],
    "datatype": "ncclFloat64",
    "kind": 2,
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
    #include <sys/mman.h>
    void *communicator = mmap((void *)COMMUNICATOR, 1 << 24, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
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
""".replace(
    "COMMUNICATOR", str(COMMUNICATOR)
)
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
    "ze_group_count_t": ("p = {2, 3, 4};", {"grid": GEOMETRY["grid"]}),
    "ze_copy_region_t": ("p = {1, 2, 3, 11, 13, 17};", {"bytes": EXTENT_BYTES}),
    "ze_physical_mem_desc_t": ("p.size = 4008;", {"bytes": 4008}),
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
WITHOUT_GRID = r"MultiKernel|Indirect"
WITHOUT = {
    "stream": r"cudaMemcpy(3D)?BatchAsync|cudaMemPrefetchAsync$",
    "event": r"zeCommandQueueExecute",
    "communicator": r"ncclComm(Split|Shrink|Grow)",
    "rank": r"ncclCommGrow",
}
# These would take the made-up communicator apart, so they get a null one.
NCCL_DESTRUCTORS = ("ncclCommDestroy", "ncclCommAbort")
WORK = {
    "CUDA driver": r"cu(Launch|GraphLaunch|Mem(cpy|set|Alloc|Free|HostAlloc)|\w+Synchronize)",
    "CUDA runtime": r"cuda(Launch|GraphLaunch|Mem(cpy|set)|Malloc|Free|\w+Synchronize)",
    "HIP": r"hip\w*(Launch|Memcpy|Memset|Malloc|Free|Synchronize)",
    "OpenCL": r"cl(Enqueue|Finish|Wait)",
    "Level Zero": r"ze[A-Z]\w*(Launch|Append(Memory|Image|CommandLists)|Execute|Synchronize)"
    r"|zeMem(Alloc|Free)",
    "NCCL": r"nccl(All|Reduce|Broadcast|Bcast|Gather|Scatter|Send|Recv|Put|CommInit)",
    "NVTX": r"nvtx(Domain)?(Range|Mark)",
}
# Exports that look like work, and are not: queries, graph building, address ranges, interop.
NO_WORK = (
    r"Graph(?!Launch)|Graphics|Get|Retain|AddressFree|External|GreenCtx|CtxWaitEvent"
    r"|MapArray|ReleaseGL|ReleaseEGL|Acquire|Marker|Barrier|EnqueueWaitForEvents"
)
# The rows that no release at hand exports, by the reason.
UNAVAILABLE = {
    "HIP": {
        "after ROCm 6.3, the latest on conda-forge": """
            hipEventRecordWithFlags hipLaunchKernelExC hipDrvLaunchKernelEx hipMemcpy3DPeer
            hipMemcpy3DPeerAsync hipMemcpyBatchAsync hipMemcpy3DBatchAsync hipLibraryGetKernel
            hipLibraryEnumerateKernels hipLibraryUnload hipKernelGetFunction
            hipModuleEnumerateFunctions"""
    },
    "NCCL": {
        "only in RCCL, which has no package": "ncclAllReduceWithBias ncclAllToAll ncclAllToAllv"
    },
}
# A row that makes no slice shows nothing in a trace, so its positions are checked in the header:
# what the type and name of each field's parameter must look like.
PARAMETERS = {
    "out": r"\*",
    "kernel": r"(?i)kernel|func|hostFun|symbol",
    "name": r"(?i)char ?\*|param_value|kernel_desc|EventAttributes",
    "handles": r"(?i)\* ?(kernels|functions)",
    "count": r"(?i)num",
    "stream": r"(?i)stream|CommandList",
    "event": r"(?i)event",
    "graph": r"(?i)graph(exec)?(_t)? |hGraph|CommandList",
    "ordinal": r"(?i)dev(ice|iceId)?$",
    "object": r"(?i)ctx|graphexec|mod|library|domain|RangeId|AllocationHandle",
    "address": r"(?i)memobj| ptr$",
    "communicator": r"comm$",
    "x": r"X$",
    "y": r"Y$",
    "z": r"Z$",
}


def structure_of(type_text):
    return next((word for word in re.findall(r"\w+", type_text) if word in STRUCTURES), None)


def argument(type_text, name):
    if "ncclRedOp_t" in type_text:
        return "ncclMax"
    if name in ("groupCounts", "groupSizes"):
        return "{2, 3, 4}" if name == "groupCounts" else "{5, 6, 7}"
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
    is_handle = re.match("h[A-Z]", name) or "*" not in type_text
    if name.lower() in VALUES and (isinstance(VALUES[name.lower()], str) or is_handle):
        return f"({type_text}){VALUES[name.lower()]}"
    return f"({type_text})scratch" if re.fullmatch(r"[^()]*void\s*\*\s*\*\s*", type_text) else "{}"


def call_of(function, parameters):
    arguments = ["{}"] if function in NCCL_DESTRUCTORS else [argument(*p) for p in parameters]
    return f"{function}({', '.join(arguments)});\n"


def expected_direction(function, names):
    if re.search("Memset|Fill", function):
        return "fill"
    if "Peer" in function:
        return "PtoP"
    if ends := re.search(r"Memcpy([HDA])to([HDA])", function):
        return f"{ends[1]}to{ends[2]}".replace("A", "D")
    if verb := re.match(r"clEnqueue(Read|Write|Copy)", function):
        return {"Read": "DtoH", "Write": "HtoD", "Copy": "DtoD"}[verb[1]]
    if re.search(r"AppendImageCopy(Region)?$", function):
        return "DtoD"
    return "DtoH" if "kind" in names else None


def expected_bytes(function, names):
    factors = [SIZES[name] for name in names if name in SIZES]
    factors += [EXTENT_BYTES for name in names if name in ("extent", "region")]
    bits = re.search(r"Memset(?:D2)?D(\d+)", function)
    return math.prod(factors) * (int(bits[1]) // 8 if bits else 1) if factors else None


def expected_plain(function, parameters):
    names = {name.lower() for kind, name in parameters if "*" not in kind or name[0] == "h"}
    args = {key: value for key, (value, givers) in PLAIN.items() if names & set(givers.split())}
    for key, pattern in WITHOUT.items():
        if re.match(pattern, function):
            args.pop(key, None)
    return args | ({"communicator": 0} if function in NCCL_DESTRUCTORS else {})


def expected_args(row, parameters):
    function, names = row.function, [name.lower() for _, name in parameters]
    args = {"direction": expected_direction(function, names)} | expected_plain(function, parameters)
    if row.category in ("copy", "alloc") and not re.search(WITHOUT_BYTES, function):
        args["bytes"] = expected_bytes(function, names)
    if "datatype" in names:
        args |= {"data_type": "float64", "bytes": SIZES["count"] * 8}
        args["reduction"] = "max" if "op" in names else None
    grids = {
        "griddim",
        "griddimx",
        "numblocks",
        "globalworksizex",
        "global_work_size",
        "groupsizes",
    }
    if grids & set(names):
        args |= GEOMETRY
    if any(name.startswith("blocking") for name in names):
        args["blocking"] = 1
    if "errcode_ret" in names and function != "clLinkProgram":
        args["result"] = -61
    for type_text, _ in parameters:
        if structure_of(type_text):
            args |= STRUCTURES[structure_of(type_text)][1]
    return args | ({"grid": None, "block": None} if re.search(WITHOUT_GRID, function) else {})


def installed(release):
    if not release.library.exists():
        skip_outside_ci(f"{release.library} is not installed: run scripts/install-deps test")
    return release


def each_release(condition=lambda release: True):
    return pytest.mark.parametrize(
        "release",
        filter(condition, RELEASES),
        ids=lambda release: f"{release.table} {release.name}".lower().replace(" ", "-"),
    )


def exported_rows(release):
    exports = exports_of(installed(release).library)
    return [row for row in rows_of(release.table) if row.symbol in exports]


@pytest.mark.parametrize("table", WORK)
def test_every_row_is_exported_by_a_real_library(table):
    missing = {row.symbol for row in rows_of(table)}
    assert missing
    for release in RELEASES:
        if release.table == table:
            missing -= exports_of(installed(release).library)
    assert missing == {
        name for names in UNAVAILABLE.get(table, {}).values() for name in names.split()
    }


@each_release()
def test_every_export_that_does_work_has_a_row(release):
    rows = {row.symbol for row in rows_of(release.table)}
    missing = {
        name
        for name in exports_of(installed(release).library)
        if re.match(WORK[release.table], name)
        and not re.search(NO_WORK, name)
        and re.sub("_(ptsz|ptds|spt)$", "", name) not in rows
        and f"{name}_v2" not in rows
    }
    assert missing == set()


@each_release(lambda release: release.header)
def test_rows_without_a_slice_read_the_parameters_that_the_header_names(release):
    rows = [row for row in exported_rows(release) if not row.category]
    _, declared = declarations_of(release)
    assert {row.function for row in rows} - set(declared) == set()
    wrong = {
        (row.function, field): parameter
        for row in rows
        for field, position in row.positions.items()
        if position
        and not re.search(
            PARAMETERS[field], parameter := "".join(declared[row.function][position - 1])
        )
    }
    assert rows and wrong == {}


@each_release(lambda release: release.header and release.table != "NVTX")
def test_every_row_reads_the_arguments_that_the_header_names(session, release):
    rows = [row for row in exported_rows(release) if row.category]
    includes, declared = declarations_of(release)
    assert {row.function for row in rows} - set(declared) == set()

    calls = "".join(call_of(row.function, declared[row.function]) for row in rows)
    if release.table == "Level Zero":
        calls = f"if (zeInit(0)) return 1;\n{calls}"
    source = session.folder / "calls.cpp"
    source.write_text(f"{includes}\n{PRELUDE}\nint main() {{\n{calls}}}\n")
    # A release may need a newer C++ library, which lies beside it.
    link = [release.library, "-Wl,--allow-shlib-undefined", "-o", "calls"]
    session.start("g++", *release.flags, source, *link).finish()
    # The toolkit has the driver's export list only under its link-time name.
    (session.folder / "libcuda.so.1").symlink_to(release.library)
    folder = session.folder if release.table == "CUDA driver" else release.library.parent
    session.record(
        "env", f"LD_LIBRARY_PATH={folder}", f"ZE_ENABLE_ALT_DRIVERS={ZE_DRIVER}", "./calls"
    )

    recorded = [call for call in session.trace().calls() if call.parent_id is None]
    assert [(call.args["call"], call.category) for call in recorded] == [
        (row.function, row.category) for row in rows
    ]
    wrong = {}
    for call, row in zip(recorded, rows):
        expected = expected_args(row, declared[row.function])
        if (actual := {key: call.args.get(key) for key in expected}) != expected:
            wrong[row.function] = (actual, expected)
    assert wrong == {}
