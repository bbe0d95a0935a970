<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## The sum, mean, max, min or largest magnitude over the middle axis of x[outer][length][inner], cut
## into `parts`: out[outer][parts][inner].
##
## Rounding would leave the mean of equal numbers a little off them, and so give a flat window a
## deviation. A mean therefore also finds each part's level: its value if all are equal, else NaN.
## That search ends at the first difference. A pass with `out_levels` leaves sums and levels for
## the next, which is `carried`.
<%
    bound = {"float": "INFINITY", "int": "INT_MAX", "long": "LONG_MAX", "uchar": "1"}[element]
    lowest = {"float": "-INFINITY", "uchar": "0"}.get(element, f"-{bound} - 1")
    magnitude = "fabs" if operation == "max_abs" else ""
    mean = operation == "mean"
    fold = {"mean": "sum", "max_abs": "max"}.get(operation, operation)
    combine = {"sum": "PLUS", "max": "LARGER", "min": "SMALLER"}[fold]
    neutral = {"max": lowest, "min": bound}.get(operation, "0")
%>
<% merging.allow("persistent") %>
<% merging.defines(macros="NEUTRAL value READ WRITE ANY ACROSS_LANES FOLD LEVELS COMPARE MEAN") %>
<% merging.defines(macros="LEFT CELL EACH_VECTOR") %>
${real.declare(lanes, aligned)}
${teams.declare(element)}
#define NEUTRAL (${neutral})
% if lanes > 1:
#define value real
#define ANY any
#define ACROSS_LANES lane_${fold}
% else:
#define value ${element}
#define ANY
#define ACROSS_LANES
% endif
% if element != "float":
#define READ(from, place, count, absent) ((count) > 0 ? from[place] : (absent))
% elif carried:
#define READ(from, place, count, absent) \
    (LANE_INDEX < (count) ? load(from + (place), count) : (real)(absent))
% else:
<% along = "length" if name.endswith("rows") else "inner" %>
#define READ(from, place, count, absent) \
    (LANE_INDEX < (count) ? ${merging.start("x", "place", "count", along)} : (real)(absent))
% endif
% if element != "float" or (lanes > 1 and name.endswith("rows")):
#define WRITE(x, place, count) if ((count) > 0) out[place] = (x)
% else:
#define WRITE(x, place, count) \
    ${merging.finish("out", "x", "(place)", "count", "inner" * (lanes > 1))}
% endif
#define FOLD(total, x) { const value next = ${magnitude}(x); total = ${combine}(total, next); }
#define LEVELS ${"levels" if carried else "x"}
#define COMPARE(level, x) level = (x) == level ? level : NAN
#define MEAN(total, level) (level == level ? level : (total) * scale)

<%def name="tensors()">global ${element} *out, global const ${element} *x,
% if mean:
    global float *out_levels, global const float *levels,
% endif
</%def>

% if name.endswith("rows"):
// inner is one, so a team walks along a row. Four running totals keep several loads in flight.
kernel void ${name}(${tensors()} int rows, int rows_per_group, int length, int parts,
                    ${element} scale) {
    ${merging.local_array(element, "scratch", group)}
    % if short_length:  # as constants, they leave no loop or division within a row
    length = ${short_length};
    parts = 1;
    % endif
    const int member = get_local_id(0) % ${team};
    const int span = DIVIDE_UP(length, parts);
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int row = get_group_id(0) * rows_per_group + turn + get_local_id(0) / ${team};
        const int start = row % parts * span;
        const int end = row < rows ? min(start + span, length) : 0;
        const size_t origin = (size_t)(row / parts) * length;
        value totals[4] = {NEUTRAL, NEUTRAL, NEUTRAL, NEUTRAL};
        int i = start + member * LANES;
    % if lanes > 1:
        for (; i <= end - 4 * LANES; i += 4 * LANES)  // whole vectors need no checks
            UNROLL for (int k = 0; k < 4; k++)
                FOLD(totals[k], READ(x, origin + (i + k * LANES), LANES, NEUTRAL));
    % endif
        for (; i < end; i += 4 * ${team} * LANES)
            UNROLL for (int k = 0; k < 4; k++) {
                const int at = i + k * ${team} * LANES;
                FOLD(totals[k], READ(x, origin + at, end - at, NEUTRAL));
            }
        UNROLL for (int k = 1; k < 4; k++) FOLD(totals[0], totals[k]);
        const ${element} total = team_${fold}(ACROSS_LANES(totals[0]), ${team}, scratch);
    % if mean:
        float level = start < end ? lane_max(READ(LEVELS, origin + start, 1, -INFINITY)) : NAN;
        for (int i = start + member * LANES; i < end && level == level; i += ${team} * LANES) {
            value same = level;
            COMPARE(same, READ(LEVELS, origin + i, end - i, level));
            level = lane_max(same);  // NaN wins
        }
        level = team_max(level, ${team}, scratch);
        if (member == 0 && row < rows) {
            WRITE(out_levels ? total : MEAN(total, level), row, 1);
            if (out_levels) out_levels[row] = level;
        }
    % else:
        if (member == 0 && row < rows) WRITE(total * scale, row, 1);
    % endif
    }
}
% else:
// Neighbouring work-items, or lanes, take neighbouring columns. A team shares each column's rows.
<% across = group // team %>
kernel void ${name}(${tensors()} int length, int inner, int parts, ${element} scale) {
    const int blocks = DIVIDE_UP(inner, ${across * vectors} * LANES);
    const int span = DIVIDE_UP(length, parts);
    const int slice = get_group_id(0) / blocks;
    const int member = get_local_id(0) / ${across};
    const int item = get_group_id(0) % blocks * ${across} + get_local_id(0) % ${across};
    const int column = item * ${vectors} * LANES;
    const int start = slice % parts * span;
    const int end = min(start + span, length);
    const int origin = slice / parts * length * inner + column;
#define LEFT(v) (inner - column - (v) * LANES)
#define CELL(from, row, v, absent) \
    READ(from, origin + (row) * inner + (v) * LANES, LEFT(v), absent)
#define EACH_VECTOR UNROLL for (int v = 0; v < ${vectors}; v++)

    value totals[${vectors}];
    EACH_VECTOR totals[v] = NEUTRAL;
    #pragma unroll ${4 // vectors}
    for (int row = start + member; row < end; row += ${team})
        EACH_VECTOR FOLD(totals[v], CELL(x, row, v, NEUTRAL));
    % if mean:
    value same[${vectors}];
    EACH_VECTOR {
        same[v] = start < end ? CELL(LEVELS, start, v, NAN) : (value)NAN;
        for (int row = start + member; row < end && ANY(same[v] == same[v]); row += ${team})
            COMPARE(same[v], CELL(LEVELS, row, v, NAN));
    }
    % endif
    % if team > 1:
    ${merging.local_array(element, "scratch", 2 * group if mean else group)}
    scratch[get_local_id(0)] = totals[0];
        % if mean:
    scratch[${group} + get_local_id(0)] = same[0];
        % endif
    SYNC;
    if (member > 0) return;
    for (int other = get_local_id(0) + ${across}; other < ${group}; other += ${across}) {
        FOLD(totals[0], scratch[other]);
        % if mean:
        COMPARE(same[0], scratch[${group} + other]);
        % endif
    }
    % endif
    EACH_VECTOR {
        const int at = slice * inner + column + v * LANES;
    % if mean:
        WRITE(out_levels ? totals[v] : MEAN(totals[v], same[v]), at, LEFT(v));
        if (out_levels && LEFT(v) > 0) store(same[v], out_levels + at, LEFT(v));
    % else:
        WRITE(totals[v] * scale, at, LEFT(v));
    % endif
    }
}
% endif
