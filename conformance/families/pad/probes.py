"""Small pads that show how a backend crops, and in what it adds up."""

from opconform.conformance.investigate.probes import Convention, Probe, probe_case


def probes() -> list[Probe]:
    constant = probe_case("constant_pad_nd", [2, 4], range(1, 9), pad=[-1, 2])
    replicated = probe_case("replication_pad1d", [1, 1, 3], [1, 2, 3], padding=[-4, 3])
    long = probe_case(
        "replication_pad1d_backward", [1, 1, 4096], [1], "float16", input_shape=[1, 1, 1], padding=[4095, 0]
    )
    return [
        Convention("negative constant pads", [constant], ["negative-pad-ignored"], "crop"),
        Convention("negative replication pads", [replicated], ["negative-pad-ignored"], "crop, even past the far edge"),
        Convention("float16 sums: replication pad", [long], ["sums-in-storage"], "float32 or wider"),
    ]
