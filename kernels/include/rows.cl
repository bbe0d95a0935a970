<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## The schedule of kernels that work on each row of dense [rows][width] tensors: a team of
## work-items per row on a GPU, and vectors along the row on a CPU. It supplies the macros that
## row_formulas.cl is written in.

## `finished` names the kernel's output, if PUT is used for nothing else (runtime/declarations.py).
<%def name="declare(finished=None)">
<% merging.defines(macros="EACH AT FIRST PUT PARAMETER OWN_TERMS PUT_OPTIONAL FOLD SUM MAX") %>
${real.declare(lanes, aligned=not cpu)}
${teams.declare()}
#define EACH for (int i = get_local_id(0) % ${team} * LANES; i < length; i += ${team} * LANES)
#define AT(x) load(x + start + i, width - i)
#define FIRST(x) (real)(x[start])
% if finished:
#define PUT(y, v) ${merging.finish(finished, "v", "start + i", "width - i", row="width")}
% else:
#define PUT(y, v) store(v, y + start + i, width - i)
% endif
#define PARAMETER(p, absent) (p ? load(p + i, width - i) : (real)(absent))
% if cpu:
// Terms of a sum over the rows: a CPU's work-item adds up its own, into one row.
#define OWN_TERMS(y) y + get_group_id(0) * width + i
#define PUT_OPTIONAL(y, v) \
    if (y) store((turn ? load(OWN_TERMS(y), width - i) : 0) + (v), OWN_TERMS(y), width - i)
% else:
#define PUT_OPTIONAL(y, v) if (y) store(v, y + start + i, width - i)
% endif
#define FOLD(result, v, neutral, combine, how)                                                \
    real result = neutral;                                                                    \
    EACH {                                                                                    \
        const real next = LANE_INDEX < width - i ? (v) : (real)(neutral);                     \
        result = combine(result, next);                                                       \
    }                                                                                         \
    result = team_##how(lane_##how(result), ${team}, scratch)
#define SUM(result, v) FOLD(result, v, 0.0f, PLUS, sum)
#define MAX(result, v) FOLD(result, v, -INFINITY, LARGER, max)
</%def>

## The kernel's parameters end with these, and its body is a call of each_row.
<%def name="parameters()">int rows, int width, int rows_per_group</%def>

<%def name="each_row()">
    ${merging.local_array("float", "scratch", group)}
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int row = get_group_id(0) * rows_per_group + turn + get_local_id(0) / ${team};
        // A team past the last row walks no elements, yet still meets the barriers.
        const int length = row < rows ? width : 0;
        const int start = min(row, rows - 1) * width;
        ${caller.body()}
    }
</%def>
