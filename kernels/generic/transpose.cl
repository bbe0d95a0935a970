<%namespace name="real" file="/include/real.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## A copy whose source is dense along `rows` and whose target is dense along `columns`. It moves
## TILE x TILE squares, so that both sides use whole cache lines. Work-groups are numbered by
## (matrix, tile row, tile column).
${real.declare(16 if cpu else 1)}
% if cpu:
${registers.declare()}
% endif
#define TILE ${tile}

kernel void transposed_copy(global float *out, global const float *x, int rows, int columns,
                            int out_matrix_stride, int x_matrix_stride, int out_row_stride,
                            int x_column_stride) {
    const uint across = DIVIDE_UP(columns, TILE);
    const uint down = DIVIDE_UP(rows, TILE);
    const uint number = get_group_id(0);
    const int matrix = number / across / down;
    const int top = number / across % down * TILE;
    const int left = number % across * TILE;
    const int height = min(TILE, rows - top);
    const int width = min(TILE, columns - left);
    x += matrix * x_matrix_stride + left * x_column_stride + top;
    out += matrix * out_matrix_stride + top * out_row_stride + left;
% if cpu:
    for (int row = 0; row < height; row += LANES)
        for (int column = 0; column < width; column += LANES) {
            real square[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                square[i] = load(x + min(column + i, width - 1) * x_column_stride + row,
                                 height - row);
            transpose(square);
            UNROLL for (int i = 0; i < LANES; i++)
                if (row + i < height)
                    store(square[i], out + (row + i) * out_row_stride + column, width - column);
        }
% else:
    local float square[TILE][TILE + 1];
    const int lane = get_local_id(0) % TILE;
    const int first = get_local_id(0) / TILE;
    UNROLL for (int i = 0; i < TILE; i += ${group} / TILE)
        if (first + i < width && lane < height)
            square[first + i][lane] = x[(first + i) * x_column_stride + lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < TILE; i += ${group} / TILE)
        if (first + i < height && lane < width)
            out[(first + i) * out_row_stride + lane] = square[lane][first + i];
% endif
}
