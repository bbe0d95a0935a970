## A sequence may fork: `shared` tokens of history, then branches of `branch` tokens that each
## continue that history. Position and visibility follow from this. An ordinary sequence is all
## history.

<%def name="declare()">
<% merging.defines(macros="IS_VISIBLE", functions="branch_start position_of") %>
// The first token of the branch that holds `token`.
INLINE int branch_start(int token, int shared, int branch) {
    return token < shared ? shared : token - (token - shared) % branch;
}

INLINE int position_of(int token, int shared, int branch) {
    return token - branch_start(token, shared, branch) + shared;
}

// Under a causal mask a query sees the history before it, and its own branch from `start` on.
#define IS_VISIBLE(key, query, start) (((key) <= (query)) & (((key) < shared) | ((key) >= (start))))
</%def>
