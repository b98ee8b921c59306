"""Names from handles' memory on older kernels."""
from tools.session import BUILD, WORKLOADS


def test_handles_give_names_and_a_device_s_mapping_is_not_read(vm):
    steps = "many=5", "make=edge", "edge=off_the_heap", "make=hidden", "device=in_a_device"
    library = BUILD / "tests/standins/libnamed_handles.so"
    result = vm.record_rest(WORKLOADS / "late_kernels", library, "cu", *steps, "ready", "launch")
    truth = [line.split()[1] for line in result.stdout.splitlines() if line[0].isdigit()]
    assert truth[-2:] == ["off_the_heap", "?"]
    assert [call.args.get("kernel", "?") for call in vm.trace().calls("launch")] == truth
