## The register-tiled product that the portable GPU schedules are made of. Its operands are tiles in
## local memory, and each work-item keeps a block of the sums in registers. The larger that block,
## the fewer reads of local memory each multiply-add takes.
<%!
import math
from typing import NamedTuple


class Tile(NamedTuple):
    """Lines of `width` floats in local memory. A work-item's neighbour reads four lines further
    on, so a gap after every fourth line keeps the two in different banks."""

    pointer: str
    lines: int
    width: int
    gap: int = 4

    @property
    def floats(self):
        return self.lines * self.width + self.lines // 4 * self.gap

    def in_quad(self, quad, line, place):
        """The address of a float, by its group of four lines and its line in that group."""
        start = f"({quad}) * {4 * self.width + self.gap} + ({line}) * {self.width}"
        return f"({self.pointer} + {start} + {place})"

    def at(self, line, place):
        return self.in_quad(f"({line}) >> 2", f"({line}) & 3", place)

    def four(self, line, place):
        return f"(*(local float4 *){self.at(line, place)})"


class Share(NamedTuple):
    """How work-items share rows x columns sums: each has float4 sums[item_rows][vectors]. Its rows
    and columns come in runs of up to four, which alternate with those of the others."""

    rows: int
    columns: int
    item_rows: int
    item_columns: int

    @classmethod
    def of(cls, tile):
        """That of one team of a GemmTile."""
        return cls(tile.rows, tile.columns, tile.item_rows, tile.item_columns)

    @classmethod
    def among(cls, items, rows, columns):
        """The squarest blocks that give each of `items` one."""
        each = rows * columns // items
        widths = [n for n in (4, 8) if columns % n == each % n == rows % max(each // n, 1) == 0]
        width = min(widths, key=lambda n: n + each // n)
        return cls(rows, columns, each // width, width)

    @property
    def vectors(self):
        return self.item_columns // 4

    @property
    def run(self):
        return math.gcd(self.item_rows, 4)

    @property
    def down(self):
        return self.rows // self.item_rows

    @property
    def across(self):
        return self.columns // self.item_columns

    @property
    def items(self):
        return self.down * self.across

    @property
    def shape(self):
        return f"[{self.item_rows}][{self.vectors}]"

    @property
    def place(self):
        """This work-item's (y, x). Four neighbours form a square, so that they read in pairs."""
        item = f"((uint)get_local_id(0) % {self.items})"
        if self.down % 2 or self.across % 2:
            return f"(int)({item} / {self.across})", f"(int)({item} % {self.across})"
        return (f"(int)({item} / {2 * self.across} * 2 + {item} / 2 % 2)",
                f"(int)({item} % {2 * self.across} / 4 * 2 + {item} % 2)")

    def row(self, m):
        run = self.run
        return f"((({m}) / {run} * {self.down} + {self.place[0]}) * {run} + ({m}) % {run})"

    def column_quad(self, n):
        return f"(({n}) * {self.across} + {self.place[1]})"
%>

## sums += a·bᵀ, over `quads` groups of four terms from `first_quad` on. An operand's lines are its
## rows, or if it is `transposed` its terms.
<%def name="multiply(sums, share, a, b, quads, a_transposed=False, b_transposed=False,
                     first_quad=0)">
    <% vector = f"float{share.run}" if share.run > 1 else "float" %>
{
    _Pragma("unroll ${min(quads, 4)}")
    for (int step = 0; step < ${quads}; step++) {
        const int quad = ${first_quad} + step;
        float left[${share.item_rows}];
        float4 right[${share.vectors}];
% if not a_transposed:
        float4 a_rows[${share.item_rows}];
        UNROLL for (int m = 0; m < ${share.item_rows}; m++)
            a_rows[m] = ${a.four(share.row("m"), "4 * quad")};
% endif
% if not b_transposed:
        float4 b_rows[${share.vectors}][4];
        UNROLL for (int n = 0; n < ${share.vectors}; n++)
            UNROLL for (int line = 0; line < 4; line++)
                b_rows[n][line] =
                    *(local float4 *)${b.in_quad(share.column_quad("n"), "line", "4 * quad")};
% endif
% for term in range(4):
    % if a_transposed:
        UNROLL for (int m = 0; m < ${share.item_rows}; m += ${share.run}) {
            const ${vector} run = *(local ${vector} *)${a.in_quad("quad", term, share.row("m"))};
        % for lane in range(share.run):
            left[m + ${lane}] = run${f".s{lane}" if share.run > 1 else ""};
        % endfor
        }
    % else:
        UNROLL for (int m = 0; m < ${share.item_rows}; m++) left[m] = a_rows[m].s${term};
    % endif
        UNROLL for (int n = 0; n < ${share.vectors}; n++)
    % if b_transposed:
            right[n] = *(local float4 *)${b.in_quad("quad", term, "4 * " + share.column_quad("n"))};
    % else:
            right[n] = (float4)(${", ".join(f"b_rows[n][{line}].s{term}" for line in range(4))});
    % endif
        UNROLL for (int m = 0; m < ${share.item_rows}; m++)
            UNROLL for (int n = 0; n < ${share.vectors}; n++) ${sums}[m][n] += left[m] * right[n];
% endfor
    }
}
</%def>

## Runs the caller's body for each of this work-item's vectors [m][n], which is at `row` and
## `column`.
<%def name="each_vector(share)">
    UNROLL for (int m = 0; m < ${share.item_rows}; m++)
        UNROLL for (int n = 0; n < ${share.vectors}; n++) {
            const int row = ${share.row("m")};
            const int column = 4 * ${share.column_quad("n")};
            ${caller.body()}
        }
</%def>

## Runs the caller's body for this work-item's share of lines x width floats, in pieces of four:
## its piece number `turn` is at `line` and `place`.
<%def name="each_piece(lines, width)">
    <% pieces = lines * width // 4 %>
    UNROLL for (int turn = 0; turn < DIVIDE_UP(${pieces}, ${group}); turn++) {
        const uint piece = turn * ${group} + (uint)get_local_id(0) % ${group};
        const int line = piece / ${width // 4};
        const int place = piece % ${width // 4} * 4;
        if (${"true" if pieces % group == 0 else f"piece < {pieces}"}) {
            ${caller.body()}
        }
    }
</%def>
