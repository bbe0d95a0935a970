<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## The sum, max, min or largest magnitude over the middle axis of x[outer][length][inner], cut into
## `parts`: out[outer][parts][inner].
<%
    bound = {"float": "INFINITY", "int": "INT_MAX", "long": "LONG_MAX", "uchar": "1"}[element]
    lowest = {"float": "-INFINITY", "uchar": "0"}.get(element, f"-{bound} - 1")
    magnitude = "fabs" if operation == "max_abs" else ""
    fold = operation.removesuffix("_abs")
    combine = {"sum": "PLUS", "max": "LARGER", "min": "SMALLER"}[fold]
    neutral = {"max": lowest, "min": bound}.get(operation, "0")
%>
${real.declare(lanes)}
${teams.declare(element)}
#define NEUTRAL (${neutral})
% if lanes > 1:
#define value real
#define READ(from, count) (LANE_INDEX < (count) ? load(from, count) : (real)NEUTRAL)
#define WRITE store
#define ACROSS_LANES lane_${fold}
% else:
#define value ${element}
#define READ(from, count) ((count) > 0 ? *(from) : NEUTRAL)
#define WRITE(x, to, count) if ((count) > 0) *(to) = (x)
#define ACROSS_LANES
% endif
#define FOLD(total, x) { const value next = ${magnitude}(x); total = ${combine}(total, next); }

% if name.endswith("rows"):
// inner is one, so a team walks along a row. Four running totals keep several loads in flight.
kernel void ${name}(global ${element} *out, global const ${element} *x, int rows,
                    int rows_per_group, int length, int parts, ${element} scale) {
    local ${element} scratch[${group}];
    const int member = get_local_id(0) % ${team};
    const int span = DIVIDE_UP(length, parts);
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int row = get_group_id(0) * rows_per_group + turn + get_local_id(0) / ${team};
        const int start = row % parts * span;
        const int end = row < rows ? min(start + span, length) : 0;
        global const ${element} *from = x + (size_t)(row / parts) * length;
        value totals[4] = {NEUTRAL, NEUTRAL, NEUTRAL, NEUTRAL};
        for (int i = start + member * LANES; i < end; i += 4 * ${team} * LANES)
            UNROLL for (int k = 0; k < 4; k++) {
                const int at = i + k * ${team} * LANES;
                FOLD(totals[k], READ(from + at, end - at));
            }
        UNROLL for (int k = 1; k < 4; k++) FOLD(totals[0], totals[k]);
        const ${element} total = team_${fold}(ACROSS_LANES(totals[0]), ${team}, scratch);
        if (member == 0 && row < rows) out[row] = total * scale;
    }
}
% else:
// Neighbouring work-items, or lanes, take neighbouring columns. A team shares each column's rows.
<% across = group // team %>
kernel void ${name}(global ${element} *out, global const ${element} *x, int length, int inner,
                    int parts, ${element} scale) {
    const int blocks = DIVIDE_UP(inner, ${across * vectors} * LANES);
    const int span = DIVIDE_UP(length, parts);
    const int slice = get_group_id(0) / blocks;
    const int member = get_local_id(0) / ${across};
    const int item = get_group_id(0) % blocks * ${across} + get_local_id(0) % ${across};
    const int column = item * ${vectors} * LANES;
    const int start = slice % parts * span;
    const int end = min(start + span, length);
    x += slice / parts * length * inner + column;

    value totals[${vectors}];
    UNROLL for (int v = 0; v < ${vectors}; v++) totals[v] = NEUTRAL;
    #pragma unroll ${4 // vectors}
    for (int row = start + member; row < end; row += ${team})
        UNROLL for (int v = 0; v < ${vectors}; v++)
            FOLD(totals[v], READ(x + row * inner + v * LANES, inner - column - v * LANES));
    % if team > 1:
    local ${element} scratch[${group}];
    scratch[get_local_id(0)] = totals[0];
    SYNC;
    if (member > 0) return;
    for (int other = 1; other < ${team}; other++)
        FOLD(totals[0], scratch[get_local_id(0) + other * ${across}]);
    % endif
    UNROLL for (int v = 0; v < ${vectors}; v++)
        WRITE(totals[v] * scale, out + slice * inner + column + v * LANES,
              inner - column - v * LANES);
}
% endif
