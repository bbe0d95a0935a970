<%namespace name="softmax_parts" file="/include/softmax_parts.cl"/>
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
## Unless it `counts`, count_own must follow.
<%def name="enter(counts=True)">
<% merging.defines(macros="PATH ROW NEW SLOT OWN_KEY OWN_VALUE OUT") %>
    const int tiles = DIVIDE_UP(paths, PATHS);
    const int first_path = get_group_id(0) % tiles * PATHS;
    const int head = get_group_id(0) / tiles % heads;
    const int series = get_group_id(0) / tiles / heads;
    const int steps = step ? *step : 0;
    ${count_own() if counts else ""}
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

<%def name="count_own()">
    const int stored = min(own_count + steps, slots);
    const int own = stored + (new_k != 0);
</%def>

## A GPU's last work-items do this, since they have the fewest keys.
<%def name="store_new()">
    if (new_k && stored < slots)
        for (int piece = ${f"{group - 1} - get_local_id(0)" if group > 1 else 0};
             piece < min(PATHS, paths - first_path) * DIVIDE_UP(DIM, LANES); piece += ${group}) {
            const int r = piece / DIVIDE_UP(DIM, LANES);
            const int d = piece % DIVIDE_UP(DIM, LANES) * LANES;
            const real new_key = load(NEW(new_k, r) + d, DIM - d);
            const real new_value = load(NEW(new_v, r) + d, DIM - d);
            store(new_key, SLOT(own_k, r, stored) + d, DIM - d);
            store(new_value, SLOT(own_v, r, stored) + d, DIM - d);
        }
</%def>

## On a GPU, a tile's paths share one list of keys: the history, then slot by slot their own, which
## the other paths mask. There are `total` of them.
##
## Axis 1 of the grid shares out that list among SPLITS work-groups, as in flash decoding. If there
## are several, `out` is [series][paths][SPLITS][heads][DIM + 4], and each leaves its part unscaled:
## the weighted values, then their row maximum and row sum.
<%def name="key_list()">
<% merging.defines(macros="SPLITS OWNER OWN_SLOT KEY VALUE SEES") %>
#define SPLITS ${splits}
#define OWNER(j) (int)((uint)((j) - past) % PATHS)
#define OWN_SLOT(j) (int)((uint)((j) - past) / PATHS)
#define KEY(j) ((j) < past ? past_k + (j) * past_token : OWN_KEY(OWNER(j), OWN_SLOT(j)))
#define VALUE(j) ((j) < past ? past_v + (j) * past_token : OWN_VALUE(OWNER(j), OWN_SLOT(j)))
#define SEES(r, j) (((j) < past) | (((j) < total) & (OWNER(j) == (r))))
</%def>

## Merges the online softmaxes of a work-group's `teams`, from the local arrays team_mixed and
## team_softmax, both [path][team], and stores the result.
<%def name="merge_teams(teams)">
    SPREAD(piece, min(PATHS, paths - first_path) * DIVIDE_UP(DIM, 4)) {
        const int r = piece / DIVIDE_UP(DIM, 4);
        const int d = piece % DIVIDE_UP(DIM, 4) * 4;
        ${softmax_parts.merge(teams, "team_softmax[r][n]", "team_mixed[r][n][d / 4]")}
% if splits == 1:
        store(merged / merged_sum, OUT(r) + d, DIM - d);
% else:
        const int part = (ROW(r) * SPLITS + get_group_id(1)) * heads + head;
        store(merged, out + part * (DIM + 4) + d, 4);
        if (d == 0) store((float4)(merged_max, merged_sum, 0, 0), out + part * (DIM + 4) + DIM, 4);
% endif
    }
</%def>
