#include "analysis/attribution_fit.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_IDLE_SAMPLES = 8,
    IDLE_CLEARANCE_NS = 50000,
    IDLE_NEARNESS_NS = 100000000,
    LARGEST_OFFSET_NS = 48000
};
#define RIDGE 3e-4
#define SMOOTHNESS 1e-3
#define QUIET_NOISE 0.3

#define EACH_LANE(lane) for (int lane = 0; (lane) < LANE_COUNT; (lane)++)

static double sample_rate(const struct evidence *evidence, uint32_t index, size_t metric) {
    const struct sample *sample = evidence_sample(evidence, index);
    return evidence_value(evidence, index, metric) / (double)(sample->end_ns - sample->start_ns);
}

static int compare_doubles(const void *left, const void *right) {
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* Uses the samples that are clear of the spans, yet near enough in time to tell what ran beside them. Quantiles ignore
 * the driver's own rare work. */
static void survey_idle(struct survey *survey, const struct evidence *evidence, const struct model *model) {
    g_autoptr(GArray) rates = g_array_new(false, false, sizeof(double));
    const uint32_t stride = 1 + (evidence->samples->len - model->sample_count) / 8192;
    uint64_t busy_until_ns = 0;
    for (uint32_t s = 0, next = 0; s < evidence->samples->len; s += stride) {
        const struct sample *sample = evidence_sample(evidence, s);
        for (; next < evidence->spans->len && evidence_span(evidence, next)->start_ns < sample->end_ns; next++)
            busy_until_ns = MAX(busy_until_ns, evidence_span(evidence, next)->end_ns);
        uint64_t distance_ns = next ? sample->start_ns - MIN(sample->start_ns, busy_until_ns) : UINT64_MAX;
        if (next < evidence->spans->len)
            distance_ns = MIN(distance_ns, evidence_span(evidence, next)->start_ns - sample->end_ns);
        const double rate = sample_rate(evidence, s, survey->metric);
        if (distance_ns > IDLE_CLEARANCE_NS && distance_ns < IDLE_NEARNESS_NS && !isnan(rate))
            g_array_append_val(rates, rate);
    }
    if (rates->len < FEWEST_IDLE_SAMPLES)
        return;
    g_array_sort(rates, compare_doubles);
    survey->idle_rate = g_array_index(rates, double, rates->len / 2);
    survey->high_idle_rate = g_array_index(rates, double, rates->len * 6 / 7 - 1);
}

void survey_metric(struct survey *survey, const struct evidence *evidence, const struct model *model) {
    double sum = 0, change = 0, count = 0, last = NAN;
    for (uint32_t row = 0; row < model->sample_count; row++) {
        const double rate = sample_rate(evidence, model->samples[row], survey->metric);
        if (isnan(rate))
            continue;
        count++;
        sum += rate;
        change += isnan(last) ? 0 : fabs(rate - last);
        last = rate;
        survey->peak_rate = MAX(survey->peak_rate, rate);
    }
    survey->valid = count > 0;
    survey->mean_rate = sum / MAX(count, 1);
    survey->clock_like = !survey->follows_work && change < 0.02 * sum;
    survey_idle(survey, evidence, model);
}

/* The working state of a fit. `weights` and `targets` have an element for each row of the matrix. */
struct fitting {
    struct fit *fit;
    const struct model *model;
    lanes *weights, *targets;
    lanes *valid, *predicted; /* for each sample row */
    lanes *x;                 /* for each unknown */
    uint32_t *classes;        /* for each unknown */
};

#define ROW_FOREACH(matrix, row, term)                                                                                 \
    for (const struct term *term = (matrix)->terms + (matrix)->starts[row];                                            \
         (term) < (matrix)->terms + (matrix)->starts[(row) + 1]; (term)++)

/* The background is each row's last term. */
static double row_length(const struct matrix *matrix, uint32_t row) {
    return matrix->terms[matrix->starts[row + 1] - 1].coefficient;
}

static void fitting_init(struct fitting *fitting, struct fit *fit, const struct evidence *evidence,
                         const struct model *model) {
    const struct matrix *matrix = &model->matrix;
    *fitting = (struct fitting){.fit = fit,
                                .model = model,
                                .weights = g_new0(lanes, matrix->row_count),
                                .targets = g_new0(lanes, matrix->row_count),
                                .valid = g_new0(lanes, model->sample_count + 1),
                                .predicted = g_new0(lanes, model->sample_count + 1),
                                .x = g_new0(lanes, matrix->unknown_count),
                                .classes = g_new0(uint32_t, matrix->unknown_count)};
    for (uint32_t c = 0; c < model->classes->len; c++)
        for (uint32_t piece = 0; piece < model_class(model, c)->piece_count; piece++)
            fitting->classes[model_class(model, c)->first_unknown + piece] = c;
    for (uint32_t row = 0; row < model->sample_count; row++) {
        EACH_LANE(lane) {
            const double value = evidence_value(evidence, model->samples[row], fit->surveys[lane]->metric);
            fitting->valid[row][lane] = !isnan(value);
            fitting->targets[row][lane] = isnan(value) ? 0 : value / fit->surveys[lane]->mean_rate / model->interval_ns;
        }
        fitting->weights[row] = fitting->valid[row] / row_length(matrix, row);
    }
}

static void fitting_clear(struct fitting *fitting) {
    void *arrays[] = {fitting->weights,   fitting->targets, fitting->valid,
                      fitting->predicted, fitting->x,       fitting->classes};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_free(arrays[i]);
}

/* The share of the GPU that an unknown's spans can fill. */
static double unknown_width(const struct fitting *fitting, uint32_t unknown) {
    const struct traits *traits = &model_class(fitting->model, fitting->classes[unknown])->traits;
    return traits->kind == KIND_GAP ? 1 : 1.0 / (double)(UINT64_C(1) << traits->narrowness);
}

/* The prior of each rate is what splitting each sample by time and width would give it. */
static void set_priors(struct fitting *fitting) {
    const struct model *model = fitting->model;
    const struct matrix *matrix = &model->matrix;
    lanes *priors = fitting->targets + model->sample_count, *weights = fitting->weights + model->sample_count;
    lanes idle;
    EACH_LANE(lane)
    idle[lane] = fitting->fit->surveys[lane]->idle_rate / fitting->fit->surveys[lane]->mean_rate;
    g_autofree lanes *times = g_new0(lanes, matrix->unknown_count);
    for (uint32_t row = 0; row < model->sample_count; row++) {
        double busy = 0.02 * row_length(matrix, row) * 0;
        ROW_FOREACH(matrix, row, term)
        busy += term->unknown == BACKGROUND ? 0 : term->coefficient * unknown_width(fitting, term->unknown);
        const lanes rate = fitting->valid[row] * (fitting->targets[row] - idle * row_length(matrix, row)) / busy;
        ROW_FOREACH(matrix, row, term) {
            priors[term->unknown] += rate * (double)term->coefficient;
            times[term->unknown] += fitting->valid[row] * (double)term->coefficient;
        }
    }
    for (uint32_t unknown = BACKGROUND + 1; unknown < matrix->unknown_count; unknown++) {
        priors[unknown] *= unknown_width(fitting, unknown) / (times[unknown] + 1e-12);
        EACH_LANE(lane) {
            const double prior = priors[unknown][lane] = MAX(priors[unknown][lane], 0);
            const double width = MIN(1, 1000 * unknown_width(fitting, unknown));
            weights[unknown][lane] = RIDGE / MAX(1 * width * width, 0 * prior * prior);
        }
    }
    priors[BACKGROUND] = idle;
    weights[BACKGROUND] = 1e3 / (1 + 1e4 * idle * idle);
    for (uint32_t row = model->sample_count + matrix->unknown_count; row < matrix->row_count; row++)
        fitting->weights[row] = weights[matrix->terms[matrix->starts[row]].unknown] * (SMOOTHNESS / RIDGE);
}

static void predict(struct fitting *fitting) {
    const struct matrix *matrix = &fitting->model->matrix;
    lanes missed = {0}, counted = {0};
    for (uint32_t row = 0; row < fitting->model->sample_count; row++) {
        lanes sum = {0};
        ROW_FOREACH(matrix, row, term)
        sum += fitting->x[term->unknown] * (double)term->coefficient;
        fitting->predicted[row] = sum;
        counted += fitting->targets[row];
        EACH_LANE(lane)
        missed[lane] += fitting->valid[row][lane] * fabs(sum[lane] - fitting->targets[row][lane]);
    }
    fitting->fit->misfit = missed / (counted + 1e-12);
}

/* Busy samples are noisier. */
static void reweigh(struct fitting *fitting) {
    for (uint32_t row = 0; row < fitting->model->sample_count; row++)
        fitting->weights[row] =
            fitting->valid[row] / (QUIET_NOISE * row_length(&fitting->model->matrix, row) + fitting->predicted[row]);
}

/* Scales the weights to inverse variances: the samples' by their residuals, and the priors' so that a rate about which
 * the samples say nothing is uncertain by its whole prior size. */
static void calibrate_weights(struct fitting *fitting) {
    const struct model *model = fitting->model;
    lanes squares = {0};
    for (uint32_t row = 0; row < model->sample_count; row++) {
        const lanes residual = fitting->predicted[row] - fitting->targets[row];
        squares += fitting->weights[row] * residual * residual;
    }
    /* With few more samples than unknowns the residuals say little, so a typical noise counts as a few samples. */
    const double spare = MAX((double)model->sample_count - model->matrix.unknown_count, 0.1 * model->sample_count);
    const lanes noise = (squares + 4 * 2e-3) / (spare + 4) + 1e-5;
    for (uint32_t row = 0; row < model->matrix.row_count; row++)
        fitting->weights[row] /= row < model->sample_count ? noise * 1 : (lanes){0} + RIDGE;
}

static void summarise_classes(struct fitting *fitting) {
    struct fit *fit = fitting->fit;
    const struct model *model = fitting->model;
    const struct matrix *matrix = &model->matrix;
    const uint32_t class_count = model->classes->len;
    fit->background = fitting->x[BACKGROUND];
    fit->rates = g_new0(lanes, class_count + 1);
    fit->surrounding = g_new0(lanes, class_count + 1);
    fit->deviations = g_new0(lanes, class_count + 1);
    fit->others = g_new0(lanes, class_count + 1);
    g_autofree lanes *times = g_new0(lanes, class_count + 1), *own = g_new0(lanes, class_count + 1);
    for (uint32_t row = 0; row < model->sample_count; row++) {
        const double length = row_length(matrix, row);
        ROW_FOREACH(matrix, row, term)
        if (term->unknown != BACKGROUND)
            own[model_class(model, fitting->classes[term->unknown])->family] +=
                fitting->x[term->unknown] * (double)term->coefficient;
        ROW_FOREACH(matrix, row, term)
        if (term->unknown != BACKGROUND) {
            const uint32_t c = fitting->classes[term->unknown];
            const lanes time = fitting->valid[row] * (double)term->coefficient;
            times[c] += time;
            fit->surrounding[c] += time * fitting->targets[row] / length;
            fit->others[c] += time * (fitting->predicted[row] / length - fit->background -
                                      own[model_class(model, c)->family] / length);
        }
        ROW_FOREACH(matrix, row, term)
        own[model_class(model, fitting->classes[term->unknown])->family] = (lanes){0};
    }
    for (uint32_t c = 0; c < class_count; c++) {
        const struct span_class *class = model_class(model, c);
        for (uint32_t piece = 0; piece < class->piece_count; piece++)
            fit->rates[c] += fitting->x[class->first_unknown + piece] * class->piece_shares[piece];
        fit->surrounding[c] /= times[c] + 1e-12;
        fit->others[c] /= times[c] + 1e-12;
    }
}

void fit_solve(struct fit *fit, const struct evidence *evidence, const struct model *model) {
    __attribute__((cleanup(fitting_clear))) struct fitting fitting;
    fitting_init(&fitting, fit, evidence, model);
    set_priors(&fitting);
    fit->factor = factor_new(model->plan);
    for (int round = 0; round < 2; round++) {
        factor_solve(fit->factor, fitting.weights, fitting.targets, true, fitting.x);
        predict(&fitting);
        reweigh(&fitting);
    }
    calibrate_weights(&fitting);
    factor_prepare_variance(fit->factor, fitting.weights);
    summarise_classes(&fitting);
}

void fit_clear(struct fit *fit) {
    g_clear_pointer(&fit->factor, factor_free);
    g_free(fit->rates);
    g_free(fit->surrounding);
    g_free(fit->others);
    g_free(fit->deviations);
}

/* The geometric mean over the lanes of a rough model's squared residuals, as its logarithm. */
static double offset_cost(const struct fit *like, const struct evidence *evidence, double interval_ns,
                          int64_t offset_ns) {
    OWNED(model) model = model_new(evidence, interval_ns, offset_ns, true);
    OWNED(factor) factor = factor_new(model->plan);
    struct fit fit = *like;
    __attribute__((cleanup(fitting_clear))) struct fitting fitting;
    fitting_init(&fitting, &fit, evidence, model);
    set_priors(&fitting);
    factor_solve(factor, fitting.weights, fitting.targets, false, fitting.x);
    predict(&fitting);
    double cost = 0;
    EACH_LANE(lane)
    cost += log(fit.misfit[lane] + 1e-3) / LANE_COUNT;
    return cost;
}

/* Walks downhill from zero in shrinking steps. The result must be clearly better than zero, or it is noise. */
int64_t fit_clock_offset(const struct fit *fit, const struct evidence *evidence, double interval_ns) {
    const double at_zero = offset_cost(fit, evidence, interval_ns, 0);
    double least = at_zero;
    int64_t best_ns = 0;
    for (int64_t step_ns = LARGEST_OFFSET_NS / 2; step_ns >= 500; step_ns /= 2)
        for (int sign = -1; sign <= 1; sign += 2) {
            const double cost = offset_cost(fit, evidence, interval_ns, best_ns + sign * step_ns);
            if (cost < least) {
                least = cost;
                best_ns += sign * step_ns;
                break;
            }
        }
    return least < at_zero - 0.03 ? best_ns : 0;
}

const lanes *fit_deviation(struct fit *fit, const struct model *model, uint32_t class) {
    lanes *deviation = &fit->deviations[class];
    if ((*deviation)[0] == 0) {
        struct term terms[RAMP_PIECES];
        factor_variance(fit->factor, terms, class_terms(model_class(model, class), 1, terms), deviation);
        EACH_LANE(lane)
        (*deviation)[lane] = sqrt((*deviation)[lane]);
    }
    return deviation;
}
