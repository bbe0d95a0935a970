<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="tiles" file="/include/tiles.cl"/>
## What the two passes of flash attention on any GPU share; include/attention.cl gives the formulas.
## A work-group has a BLOCK of tokens: queries in the forward pass, keys in the backward pass. The
## other side streams past in tiles of TILE tokens. Every product is one of include/tiles.cl, and
## the scores pass from one to the next through local memory.
##
## Local memory holds a SLICE of the head's dimensions at a time. If that is the whole head, the
## block stays there; if not, its slices are read again for each tile. A work-group makes a CHUNK of
## the outputs' dimensions, so a head that is wider still has several, which each sum the scores.

<%def name="declare()">
${real.declare(4, aligned=aligned)}
${teams.declare()}
${attention.declare(4)}
#define BLOCK ${block}
#define TILE ${tile}
#define SLICE ${slice_dim}
#define CHUNK ${chunk}
#define SLICES DIVIDE_UP(DIM, SLICE)
#define LOCAL_FOUR(array, at) (*(local float4 *)((array) + (at)))
</%def>

## Runs the caller's body for each four floats of a tile, which are at `part`, `token` and `d` of
## the tensor.
<%def name="each_piece(of, parts, first_token, first_d)">
    <% statements = capture(caller.body) %>
    <%tiles:each_piece lines="${of.lines}" width="${of.width}">
        const int part = place / ${of.width // parts};
        const int token = ${first_token} + line;
        const int d = ${first_d} + place % ${of.width // parts};
        ${statements}
    </%tiles:each_piece>
</%def>

## Starts to read a tile into the registers `name`. `source` is an expression of `part`, `token`
## and `d`.
<%def name="fetch(name, of, parts, first_token, first_d, source)">
    <%self:each_piece of="${of}" parts="${parts}" first_token="${first_token}" first_d="${first_d}">
        ${name}[turn] = ${source};
    </%self:each_piece>
</%def>

<%def name="registers(name, of)">
    float4 ${name}[DIVIDE_UP(${of.lines * of.width // 4}, ${group})];
</%def>

<%def name="stash(name, to)">
    <%tiles:each_piece lines="${to.lines}" width="${to.width}">
        ${to.four("line", "place")} = ${name}[turn];
    </%tiles:each_piece>
</%def>
