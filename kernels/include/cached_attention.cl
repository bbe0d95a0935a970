## Attention over a KV cache: one query for each path, against the history that all paths of a
## series share and the path's own earlier tokens.
##
##   q, new_k, new_v   [series][paths][heads][DIM], with one row stride
##   past_k, past_v    [series][past][heads][DIM]
##   own_k, own_v      [series][paths][slots][heads][DIM]
##
## A path has own_count + *step tokens of its own. If new_k is given, it and new_v join them, and
## are stored in the next slot.

<%def name="parameters()">
    global float *out, global const float *q,
    global const float *past_k, global const float *past_v,
    global float *own_k, global float *own_v,
    global const float *new_k, global const float *new_v,
    global const int *step, int q_row, int new_row, int past_series, int past_token, int past_head,
    int own_series, int own_path, int own_token, int own_head,
    int paths, int heads, int past, int own_count, int slots, float scale
</%def>

## Axis 0 of the grid is (series, head, tile of PATHS paths).
<%def name="enter()">
<% merging.defines(macros="PATH ROW NEW SLOT OWN_KEY OWN_VALUE OUT") %>
    const int tiles = DIVIDE_UP(paths, PATHS);
    const int first_path = get_group_id(0) % tiles * PATHS;
    const int head = get_group_id(0) / tiles % heads;
    const int series = get_group_id(0) / tiles / heads;
    const int stored = min(own_count + (step ? *step : 0), slots);
    const int own = stored + (new_k != 0);
    past_k += series * past_series + head * past_head;
    past_v += series * past_series + head * past_head;
#define PATH(r) min(first_path + (r), paths - 1)
#define ROW(r) (series * paths + PATH(r))
#define NEW(x, r) (x + ROW(r) * new_row + head * DIM)
#define SLOT(x, r, j) \
    (x + series * own_series + PATH(r) * own_path + (j) * own_token + head * own_head)
#define OWN_KEY(r, j) ((j) < stored ? SLOT(own_k, r, j) : NEW(new_k, r))
#define OWN_VALUE(r, j) ((j) < stored ? SLOT(own_v, r, j) : NEW(new_v, r))
#define OUT(r) (out + (ROW(r) * heads + head) * DIM)
</%def>

<%def name="store_new()">
    if (new_k && stored < slots)
        SPREAD(piece, min(PATHS, paths - first_path) * DIVIDE_UP(DIM, LANES)) {
            const int r = piece / DIVIDE_UP(DIM, LANES);
            const int d = piece % DIVIDE_UP(DIM, LANES) * LANES;
            store(load(NEW(new_k, r) + d, DIM - d), SLOT(own_k, r, stored) + d, DIM - d);
            store(load(NEW(new_v, r) + d, DIM - d), SLOT(own_v, r, stored) + d, DIM - d);
        }
</%def>
