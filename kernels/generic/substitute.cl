<%namespace name="real" file="/include/real.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## Solving triangular systems by substitution. The columns of x do not depend on each other, so a
## work-item takes a vector of them through all rows.
${real.declare(lanes)}
${faults.declare()}

// a is [matrices][rows][rows], and is read with the given strides. x and b are
// [matrices][rows][columns]. An upper triangle is solved from its last row up.
kernel void substitute(global float *x, global const float *a, global const float *b, int matrices,
                       int rows, int columns, int row_stride, int column_stride, int upper,
                       global int *faults) {
    const int vectors = DIVIDE_UP(columns, LANES);
    const int matrix = get_global_id(0) / vectors;
    const int column = get_global_id(0) % vectors * LANES;
    const int left = columns - column;
    if (matrix >= matrices) return;
    a += matrix * rows * rows;
    b += matrix * rows * columns + column;
    x += matrix * rows * columns + column;
    for (int solved = 0; solved < rows; solved++) {
        const int row = upper ? rows - 1 - solved : solved;
        const int first = upper ? row + 1 : 0;
        global const float *factors = a + row * row_stride;
        const float pivot = factors[row * column_stride];
        real rest = load(b + row * columns, left);
        #pragma unroll 8
        for (int k = first; k < first + solved; k++)
            rest -= factors[k * column_stride] * load(x + k * columns, left);
        if (pivot == 0) report(faults, SINGULAR, 0, 0);
        store(rest / pivot, x + row * columns, left);
    }
}
