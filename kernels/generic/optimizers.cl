<%namespace name="foreach" file="/include/foreach.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## An optimiser step is two launches over all parameters: check_gradients, then the update.
## steps[parameter] counts each parameter's updates; settings[group] are a group's hyperparameters.
<% merging.allow("pair") %>
<% merging.defines(macros="SETTINGS_PER_GROUP OWNS_STEP") %>
${foreach.declare()}
${faults.declare()}
#define SETTINGS_PER_GROUP 8
#define OWNS_STEP (start == 0 && get_local_id(0) == 0)

## A fault, new or not yet read, skips the update and takes back the count.
<%def name="skip_after_fault()">
    if (faults[0]) {
        if (OWNS_STEP) {
            if (faults[0] == NOT_FINITE) atomic_max(faults + 1, steps[number]);  // for the message
            steps[number]--;
        }
        return;
    }
    settings += SETTINGS_PER_GROUP * group;
    const bool maximize = settings[SETTINGS_PER_GROUP - 1] != 0;
</%def>

% if name == "check_gradients":
kernel void check_gradients(${foreach.parameters()}, global int *steps, global int *faults) {
    ${foreach.find_job(["gradient"], ["number"])}
    real poison = 0;
    EACH poison += 0.0f * AT(gradient);  // NaN if any element is infinite or NaN
    if (OWNS_STEP) steps[number]++;
    if (isnan(lane_sum(poison))) report(faults, NOT_FINITE, 0, 0);
}

% elif name == "adam":
kernel void adam(${foreach.parameters()}, global int *steps, global const float *settings,
                 global int *faults) {
    ${foreach.find_job(["parameter", "mean", "square", "gradient"], ["number", "group"])}
    ${skip_after_fault()}
    // The betas come as 1 - beta, which float32 holds far more exactly.
    const float rate = settings[0];
    const float one_minus_beta1 = settings[1];
    const float one_minus_beta2 = settings[2];
    const float eps = settings[3];
    const float penalty = settings[4];
    const float shrink = settings[5];
    const float step = steps[number];
    const float step_size = rate / -expm1(step * log1p(-one_minus_beta1));
    const float correction2 = rsqrt(-expm1(step * log1p(-one_minus_beta2)));
    EACH {
        const real p = AT(parameter);
        const real g = (maximize ? -AT(gradient) : AT(gradient)) + penalty * p;
        const real m = AT(mean) + one_minus_beta1 * (g - AT(mean));
        const real v = AT(square) + one_minus_beta2 * (g * g - AT(square));
        PUT(mean, m);
        PUT(square, v);
        PUT(parameter, p - shrink * p - step_size * m / (sqrt(v) * correction2 + eps));
    }
}

% elif name == "sgd":
kernel void sgd(${foreach.parameters()}, global int *steps, global const float *settings,
                 global int *faults) {
    ${foreach.find_job(["parameter", "velocity", "gradient"], ["number", "group"])}
    ${skip_after_fault()}
    const float rate = settings[0];
    const float momentum = settings[1];
    const float penalty = settings[3];
    const float nesterov = settings[4];
    const float share = steps[number] == 1 ? 1 : 1 - settings[2];
    EACH {
        const real p = AT(parameter);
        const real g = (maximize ? -AT(gradient) : AT(gradient)) + penalty * p;
        real direction = g;
        if (momentum != 0) {
            // The first gradient is not dampened. Until it comes, the velocity is minus zero,
            // which adding zero keeps from coming back.
            const real old = AT(velocity);
            const real v = (as_whole(old) == INT_MIN ? g : momentum * old + share * g) + 0.0f;
            PUT(velocity, v);
            direction = nesterov != 0 ? g + momentum * v : v;
        }
        PUT(parameter, p - rate * direction);
    }
}

% elif name == "rmsprop":
kernel void rmsprop(${foreach.parameters()}, global int *steps, global const float *settings,
                    global int *faults) {
    ${foreach.find_job(["parameter", "square", "velocity", "gradient"], ["number", "group"])}
    ${skip_after_fault()}
    const float rate = settings[0];
    const float one_minus_alpha = settings[1];
    const float eps = settings[2];
    const float penalty = settings[3];
    const float momentum = settings[4];
    EACH {
        const real p = AT(parameter);
        const real g = (maximize ? -AT(gradient) : AT(gradient)) + penalty * p;
        const real v = AT(square) + one_minus_alpha * (g * g - AT(square));
        PUT(square, v);
        real direction = g / (sqrt(v) + eps);
        if (momentum != 0) {
            direction += momentum * AT(velocity);
            PUT(velocity, direction);
        }
        PUT(parameter, p - rate * direction);
    }
}

% elif name == "sum_squares":
// One sum for each work-group, towards the gradients' norm.
kernel void sum_squares(${foreach.parameters()}, global float *sums) {
    ${merging.local_array("float", "scratch", group)}
    ${foreach.find_job(["gradient"])}
    real squares = 0;
    EACH squares += AT(gradient) * AT(gradient);
    const float total = team_sum(lane_sum(squares), ${group}, scratch);
    if (get_local_id(0) == 0) sums[groups_before + get_group_id(0)] = total;
}
% endif
