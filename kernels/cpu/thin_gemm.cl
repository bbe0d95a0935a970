<%namespace name="real" file="/include/real.cl"/>
## out = a·bᵀ for a batch of small matrices with a side of one or two, which would leave a register
## tile nearly empty. Nothing is packed. Lanes run along the depth, or else along the columns.
${real.declare(16)}

kernel void thin_gemm(
    global float *out, global const float *a, global const float *b,
    int batch, int per_group, int rows, int columns, int depth,
    int out_row_stride, int out_column_stride,
    int a_batch_stride, int a_row_stride, int a_depth_stride,
    int b_batch_stride, int b_row_stride, int b_depth_stride
) {
    const int first = get_group_id(0) * per_group;
    for (int matrix = first; matrix < min(first + per_group, batch); matrix++)
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < columns; column += ${1 if along_depth else "LANES"}) {
                global const float *of_a = a + matrix * a_batch_stride + row * a_row_stride;
                global const float *of_b = b + matrix * b_batch_stride + column * b_row_stride;
                global float *to = out + matrix * rows * columns + row * out_row_stride
                                 + column * out_column_stride;
                real sum = 0;
% if along_depth:
                for (int k = 0; k < depth; k += LANES)
                    sum += load(of_a + k, depth - k) * load(of_b + k, depth - k);
                *to = lane_sum(sum);
% else:
                for (int k = 0; k < depth; k++)
                    sum += of_a[k * a_depth_stride]
                         * load_strided(of_b + k * b_depth_stride, b_row_stride, columns - column);
                store_strided(sum, to, out_column_stride, columns - column);
% endif
            }
}
