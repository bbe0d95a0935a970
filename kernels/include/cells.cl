## One step of each recurrent cell, and its derivative, for one vector of units.
##
## A step gets the gates' two projections, p = x·W_ihᵀ + b_ih and s = h·W_hhᵀ + b_hh, and `previous`,
## the h before it. It defines `h`, and `kept`: what its derivative reads. An LSTM also updates its
## cell state `c`.
##
## A derivative gets `dh` and `kept`, which then ends with `previous`. It defines `dp` and `ds`, and
## `d_previous`: the part of that gradient which does not pass through s. An LSTM also updates `dc`.

<%def name="step(cell)">
% if cell == "gru":
    const real reset = sigmoid(p[0] + s[0]);
    const real update = sigmoid(p[1] + s[1]);
    const real candidate = fast_tanh(p[2] + reset * s[2]);
    const real h = candidate + update * (previous - candidate);
    const real kept[] = {reset, update, candidate, s[2]};
% elif cell == "lstm":
    const real admit = sigmoid(p[0] + s[0]);
    const real forget = sigmoid(p[1] + s[1]);
    const real candidate = fast_tanh(p[2] + s[2]);
    const real emit = sigmoid(p[3] + s[3]);
    const real kept[] = {admit, forget, candidate, emit, c};
    c = forget * c + admit * candidate;
    const real h = emit * fast_tanh(c);
% else:
    const real total = p[0] + s[0];
    const real h = ${"fast_tanh(total)" if cell == "rnn_tanh" else "total < 0 ? 0.0f : total"};
    const real kept[] = {h};
% endif
</%def>

<%def name="derivative(cell)">
% if cell == "gru":
    const real reset = kept[0];
    const real update = kept[1];
    const real candidate = kept[2];
    const real d_candidate = dh * (1 - update) * (1 - candidate * candidate);
    const real dp[] = {d_candidate * kept[3] * reset * (1 - reset),
                       dh * (kept[4] - candidate) * update * (1 - update), d_candidate};
    const real ds[] = {dp[0], dp[1], d_candidate * reset};
    const real d_previous = dh * update;
% else:
    % if cell == "lstm":
    const real admit = kept[0];
    const real forget = kept[1];
    const real candidate = kept[2];
    const real emit = kept[3];
    const real squashed = fast_tanh(forget * kept[4] + admit * candidate);
    dc += dh * emit * (1 - squashed * squashed);
    const real dp[] = {dc * candidate * admit * (1 - admit), dc * kept[4] * forget * (1 - forget),
                       dc * admit * (1 - candidate * candidate), dh * squashed * emit * (1 - emit)};
    dc *= forget;
    % else:
    const real h = kept[0];
    const real dp[] = {${"dh * (1 - h * h)" if cell == "rnn_tanh" else "h <= 0 ? 0.0f : dh"}};
    % endif
    const real *ds = dp;
    const real d_previous = 0;
% endif
</%def>
