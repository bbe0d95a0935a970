## What the tiled GEMM schedules share. Each computes out[rows][columns] = a·bᵀ from a[rows][depth]
## and b[columns][depth], which may lie along either axis, and ends with include/epilogue.cl.
##
## Axis 2 of the grid is (split, matrix). The matrices are a batch. The splits are those of split-K:
## each takes `split_depth` terms of a long sum, and has an output of its own that is added later.

<%def name="parameters()">
    int depth, int split_depth, int batch,
    int a_batch_stride, int a_row_stride, int a_depth_stride,
    int b_batch_stride, int b_row_stride, int b_depth_stride
</%def>

## Moves a, b and out to this work-group's matrix and split, and sets `depth` to the split's length.
<%def name="enter_split()">
    const int matrix = get_group_id(2) % batch;
    const int skipped = get_group_id(2) / batch * split_depth;
    a += matrix * a_batch_stride + skipped * a_depth_stride;
    b += matrix * b_batch_stride + skipped * b_depth_stride;
    out += get_group_id(2) * rows * columns;
    depth = min(split_depth, depth - skipped);
</%def>
