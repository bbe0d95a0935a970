"""What the tuner may choose: for some fields of `Tuning`, a closed list of values.

A stored choice counts only if it is on its list, so a file cannot ask for a kernel that was never
tested. The likeliest winners stand first, since a slow compiler may leave no time for the rest.
"""

from collections.abc import Hashable, Mapping

from .attention import GpuAttentionTile
from .gemm import GemmTile

Choices = Mapping[str, Hashable]  # values by "section.field"


def _attention_tiles(*sizes: tuple[int, int, int]) -> tuple[GpuAttentionTile, ...]:
    return tuple(GpuAttentionTile(*one) for one in sizes)


CANDIDATES: dict[str, tuple[Hashable, ...]] = {
    "gpu_gemm.large": (
        GemmTile(128, 128, 8, 8, 8),
        GemmTile(128, 64, 16, 8, 4),
        GemmTile(128, 128, 8, 16, 8),
        GemmTile(64, 64, 16, 4, 4),
        GemmTile(64, 64, 8, 8, 8),
    ),
    "gpu_gemm.medium": (
        GemmTile(64, 32, 32, 4, 4, teams=2),
        GemmTile(64, 32, 16, 4, 4),
        GemmTile(64, 64, 16, 4, 4),
        GemmTile(64, 64, 16, 8, 4),
        GemmTile(64, 32, 32, 8, 4, teams=4),
    ),
    "gpu_gemm.small": (
        GemmTile(32, 32, 16, 4, 4),
        GemmTile(32, 32, 32, 8, 4, teams=4),
        GemmTile(32, 32, 32, 4, 4, teams=2),
    ),
    "gpu_attention.wide_forward": _attention_tiles((64, 32, 256), (128, 32, 256), (64, 32, 64)),
    "gpu_attention.wide_backward": _attention_tiles(
        (64, 32, 128), (64, 32, 256), (32, 32, 64), (32, 32, 128)
    ),
    "gpu_attention.narrow_forward": _attention_tiles((64, 32, 128), (64, 64, 256), (64, 16, 64)),
    "gpu_attention.narrow_backward": _attention_tiles((64, 32, 256), (64, 32, 64), (32, 32, 64)),
    "tensor_cores.products": (False, True),
    "tensor_cores.attention": (False, True),
    "cpu_gemm.panel_depth": (384, 192, 1024),
    "cpu_gemm.transposed_panel_depth": (64, 256),
    "cpu_gemm.panel_vectors": (8,),
    "cpu_gemm.max_block_rows": (240, 1056),
}
