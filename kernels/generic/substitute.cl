<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## Solving triangular systems by substitution. The columns of x do not depend on each other, so a
## team takes a vector of them through all rows.
${real.declare(lanes)}
${teams.declare()}
${faults.declare()}
#define PLACE(order, row) ((order ? (int)order[matrix * rows + (row)] : (row)) * columns)
// Rows are numbered in the order of solving. Past the end, the last one repeats.
#define ROW(number) (upper ? max(rows - 1 - (number), 0) : min(number, rows - 1))
#define FACTOR(number, other) a[ROW(number) * row_stride + ROW(other) * column_stride]
#define BLOCK 4  // rows that share each load of x
#define AHEAD ${4 if team > 1 else 1}  // terms with no branch between them, so their waits overlap
#define EACH(r) UNROLL for (int r = 0; r < BLOCK; r++)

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
    for (int solved = 0; solved < rows; solved += BLOCK) {
        real given[BLOCK];
        real known[BLOCK];
        float corner[BLOCK][BLOCK];
        EACH(r) {
            given[r] = load(b + PLACE(b_order, ROW(solved + r)), left);
            known[r] = 0;
            EACH(other) corner[r][other] = FACTOR(solved + r, solved + other);
        }
        for (int first = member; first < solved; first += ${team} * AHEAD)
            UNROLL for (int i = 0; i < AHEAD; i++) {
                const bool exists = first + i * ${team} < solved;
                const int number = exists ? first + i * ${team} : first;
                const real earlier = load(x + PLACE(x_order, ROW(number)), left);
                EACH(r) {
                    const real term = FACTOR(solved + r, number) * earlier;
                    known[r] += exists ? term : 0;
                }
            }
% if team > 1:
        EACH(r) known[r] = team_sum(known[r], ${team}, scratch);
% endif
        EACH(r) {
            const float pivot = unit ? 1 : corner[r][r];
            const real value = (given[r] - known[r]) / pivot;
            EACH(later) if (later > r) known[later] += corner[later][r] * value;
            if (pivot == 0) report(faults, SINGULAR, 0, 0);
            // The member that stores an element is the only one that reads it.
            if (solved + r < rows && member == (solved + r) % ${team})
                store(value, x + PLACE(x_order, ROW(solved + r)), left);
        }
    }
}
