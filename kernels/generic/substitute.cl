<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## Solving triangular systems by substitution. The columns of x do not depend on each other, so a
## team takes a vector of them through all rows.
${real.declare(lanes)}
${teams.declare()}
${faults.declare()}
#define PLACE(order, row) ((order ? (int)order[matrix * rows + (row)] : (row)) * columns)

// a is [matrices][rows][rows], and is read with the given strides. x and b are
// [matrices][rows][columns]; an order, if given, says where each of their rows stands. An upper
// triangle is solved from its last row up.
kernel void substitute(global float *x, global const float *a, global const float *b,
                       global const long *x_order, global const long *b_order, int matrices,
                       int rows, int columns, int row_stride, int column_stride, int upper,
                       int unit, global int *faults) {
% if team > 1:
    local float scratch[${group}];
% endif
    const int vectors = DIVIDE_UP(columns, LANES);
    const int own = get_global_id(0) / ${team};
    const int member = get_global_id(0) % ${team};
    const int matrix = min(own / vectors, matrices - 1);
    const int column = own % vectors * LANES;
    const int left = own < matrices * vectors ? columns - column : 0;
    a += matrix * rows * rows;
    b += matrix * rows * columns + column;
    x += matrix * rows * columns + column;
    for (int solved = 0; solved < rows; solved++) {
        const int row = upper ? rows - 1 - solved : solved;
        global const float *factors = a + row * row_stride;
        const float pivot = unit ? 1 : factors[row * column_stride];
        const real given = load(b + PLACE(b_order, row), left);
        real known = 0;
        #pragma unroll 8
        for (int i = member; i < solved; i += ${team}) {  // the newest last, so rows can overlap
            const int k = upper ? rows - 1 - i : i;
            known += factors[k * column_stride] * load(x + PLACE(x_order, k), left);
        }
% if team > 1:
        known = team_sum(known, ${team}, scratch);
% endif
        if (pivot == 0) report(faults, SINGULAR, 0, 0);
        // The member that stores an element is the only one that reads it.
        if (member == solved % ${team})
            store((given - known) / pivot, x + PLACE(x_order, row), left);
    }
}
