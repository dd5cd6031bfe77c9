"""Models from applied work: survival, dose and response, splines, maps and more."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import LocScaleReparam
from scipy.interpolate import BSpline
from scipy.special import expit
from scipy.stats import t as student_t

from benchmarks.zoo.model import BOTH, CENTRED, effects, half_normal, model, normal, observe, spread


def _reparametrised(form, *names):
    """A context in which NumPyro non-centres the named sites, unless the form is centred."""
    config = {} if form == CENTRED else {name: LocScaleReparam(0) for name in names}
    return numpyro.handlers.reparam(config=config)


@model("a b sigma nu", 1.5, 7, "nu")
def robust_regression(rng):
    """The fault is a prior that expects nearly normal errors."""
    x = rng.normal(size=(300, 2))
    errors = rng.permutation(student_t.ppf((np.arange(300) + 0.5) / 300, 2))
    y = 4 + x @ [1.2, -0.6] + 0.8 * errors

    def function(shape, form):
        b = numpyro.sample("b", dist.Normal(jnp.zeros(2), 5).to_event(1))
        nu = numpyro.sample("nu", dist.Gamma(shape, 0.1))
        mean, sigma = normal("a", 20) + x @ b, numpyro.sample("sigma", dist.HalfCauchy(5))
        with numpyro.plate("row", len(y)):
            observe(dist.StudentT(nu, mean, sigma), y)

    return function


@model("intercept treatment age shape", 1.5, 0.1, "shape")
def censored_survival(rng):
    """Weibull proportional hazards. The fault is a prior that expects a constant hazard."""
    treated, age = np.arange(200) % 2, rng.normal(size=200)
    death = (rng.exponential(size=200) / np.exp(-1 - 0.6 * treated + 0.4 * age)) ** (1 / 1.7)
    follow_up = rng.uniform(1, 4, 200)
    time, died = np.minimum(death, follow_up), death <= follow_up

    def function(scale, form):
        shape = numpyro.sample("shape", dist.LogNormal(0, scale))
        log_rate = normal("intercept", 5) + normal("treatment", 2.5) * treated + normal("age", 2.5) * age
        numpyro.sample("y", dist.Weibull(jnp.exp(-log_rate[died] / shape), shape), obs=time[died])
        numpyro.factor("censored", -jnp.exp(log_rate[~died]) * time[~died] ** shape)

    return function


@model("gate a b", 1, 0.25, "gate", bound=True)
def zero_inflated_counts(rng):
    """The fault is a cap on the share of structural zeros."""
    x, exposure = rng.normal(size=(200, 2)), rng.uniform(0.5, 2, 200)
    at_risk = rng.permutation(np.arange(200) >= 70)
    y = at_risk * rng.poisson(exposure * np.exp(1 + x @ [0.4, -0.2]))

    def function(cap, form):
        gate = numpyro.sample("gate", dist.Uniform(0, cap))
        with numpyro.plate("predictor", 2):
            b = numpyro.sample("b", dist.Normal(0, 2))
        rate = exposure * jnp.exp(normal("a", 5) + x @ b)
        with numpyro.plate("row", len(y)):
            observe(dist.ZeroInflatedPoisson(gate, rate), y)

    return function


@model("e0 emax log_ed50 hill sigma", 10, 1.5, "hill", bound=True)
def dose_response(rng):
    """A sigmoid Emax curve. The fault is a cap on its steepness."""
    dose = np.repeat([0.5, 2, 5, 8, 12, 20, 50, 150], 12)
    y = 5 + 20 * expit(2.2 * np.log(dose / 10)) + 2 * rng.normal(size=96)

    def function(cap, form):
        log_ed50 = normal("log_ed50", 2, loc=2.5)
        numpyro.deterministic("ed50", jnp.exp(log_ed50))
        hill = numpyro.sample("hill", dist.Uniform(0.3, cap))
        share = 1 / (1 + jnp.exp(hill * (log_ed50 - np.log(dose))))
        observe(dist.Normal(normal("e0", 30) + half_normal("emax", 50) * share, half_normal("sigma", 10)), y)

    return function


@model("control log_odds_ratio", 5, 0.25, "log_odds_ratio")
def small_trial(rng):
    """The fault is a prior that agrees with the data, but says more than they do."""
    treated = np.repeat([0, 1], 45)
    events = np.array([16, 10]) + rng.integers(-2, 3, 2)
    y = np.concatenate([np.arange(45) < count for count in events]).astype(int)

    def function(scale, form):
        control, effect = normal("control", 5), normal("log_odds_ratio", scale, loc=-0.5)
        risk = 1 / (1 + jnp.exp(-control - effect * np.arange(2)))
        numpyro.deterministic("risk_difference", risk[1] - risk[0])
        with numpyro.plate("patient", len(y)):
            observe(dist.Bernoulli(risk[treated]), y)

    return function


@model("mu b var_school var_class var_pupil", 0.3, 4, "var_class", forms=BOTH[::-1])
def nested_classes(rng):
    """Pupils in classes in schools. The fault is an inverse gamma prior that excludes small variances."""
    school, classroom = np.repeat(np.arange(30), 3), np.repeat(np.arange(90), 5)
    x = rng.normal(size=450)
    class_means = spread(rng, 30, 0.8)[school] + spread(rng, 90, 0.45)
    y = 1 + class_means[classroom] + 0.3 * x + 0.5 * rng.normal(size=450)

    def function(scale, form):
        mu, b = normal("mu", 10), normal("b", 5)
        var_school = numpyro.sample("var_school", dist.HalfCauchy(5))
        var_class = numpyro.sample("var_class", dist.InverseGamma(1, scale))
        var_pupil = numpyro.sample("var_pupil", dist.InverseGamma(1, 0.1))
        with _reparametrised(form, "school", "classroom"):
            with numpyro.plate("schools", 30):
                upper = numpyro.sample("school", dist.Normal(mu, jnp.sqrt(var_school)))
            with numpyro.plate("classes", 90):
                lower = numpyro.sample("classroom", dist.Normal(upper[school], jnp.sqrt(var_class)))
        with numpyro.plate("pupils", len(y)):
            observe(dist.Normal(lower[classroom] + b * x, jnp.sqrt(var_pupil)), y)

    return function


@model("baseline effect log_variance", 4, 0.6, "log_variance", forms=BOTH)
def binomial_meta_analysis(rng):
    """Each trial has a free baseline. The fault is a heterogeneity prior borrowed from more alike trials."""
    patients = rng.integers(100, 400, 20)
    logits = rng.normal(-1, 0.5, 20)
    control = rng.binomial(patients, expit(logits))
    treated = rng.binomial(patients, expit(logits - 0.4 + spread(rng, 20, 0.7)))

    def function(scale, form):
        effect, tau = normal("effect", 5), jnp.exp(normal("log_variance", scale, loc=-3) / 2)
        with numpyro.plate("trial", 20), _reparametrised(form, "delta"):
            baseline = numpyro.sample("baseline", dist.Normal(0, 10))
            delta = numpyro.sample("delta", dist.Normal(effect, tau))
            numpyro.sample("y_control", dist.Binomial(patients, logits=baseline), obs=control)
            numpyro.sample("y_treated", dist.Binomial(patients, logits=baseline + delta), obs=treated)

    return function


@model("a slope wiggle sigma", 0.2, 25, "wiggle", forms=BOTH[::-1])
def penalised_spline(rng):
    """A P-spline in mixed-model form. The fault is a prior that insists on too smooth a curve."""
    x = np.sort(rng.uniform(-1, 1, 200))
    y = np.sin(7 * x) + 0.5 * x + 0.4 * rng.normal(size=200)
    basis = BSpline.design_matrix(x, np.arange(-3, 18) / 7 - 1, 3).toarray()
    penalised = basis @ np.linalg.pinv(np.diff(np.eye(17), 2, axis=0))
    line = np.column_stack([np.ones(200), x])
    penalised -= line @ np.linalg.lstsq(line, penalised)[0]
    left, singular, _ = np.linalg.svd(penalised, full_matrices=False)
    design = left * singular

    def function(rate, form):
        wiggle = numpyro.sample("wiggle", dist.Exponential(rate))
        if form == CENTRED:
            weights = numpyro.sample("weights", dist.Normal(0, wiggle).expand([15]).to_event(1))
        else:
            weights = wiggle * numpyro.sample("z", dist.Normal().expand([15]).to_event(1))
        mean = normal("a", 5) + normal("slope", 5) * x + design @ weights
        observe(dist.Normal(mean, half_normal("sigma", 2)), y)

    return function


@model("mu persistence innovation sigma", 1, 8, "persistence", forms=BOTH[::-1])
def latent_autoregression(rng):
    """An AR(1) state, measured three times a step. The fault is a prior that expects a long memory."""
    shocks, state = spread(rng, 80, 1), np.zeros(81)
    for step, shock in enumerate(shocks):
        state[step + 1] = 0.4 * state[step] + shock
    y = 2 + state[1:, None] + 0.8 * rng.normal(size=(80, 3))

    def function(weight, form):
        phi = numpyro.deterministic("phi", 2 * numpyro.sample("persistence", dist.Beta(2 * weight, 2)) - 1)
        mu, innovation = normal("mu", 10), half_normal("innovation", 5)

        def transition(previous, _):
            expected = mu + phi * (previous - mu)
            if form == CENTRED:
                current = numpyro.sample("state", dist.Normal(expected, innovation))
            else:
                current = expected + innovation * numpyro.sample("shock", dist.Normal())
            return current, current

        _, states = scan(transition, mu, None, length=80)
        observe(dist.Normal(states[:, None], half_normal("sigma", 5)), y)

    return function


@model("a b sd", 2, 0.07, "b", forms=BOTH[::-1])
def disease_map(rng):
    """A proper CAR effect on a grid. The fault is a coefficient's prior from a study with a larger effect."""
    cells = np.array(list(np.ndindex(8, 8)))
    neighbours = (abs(cells[:, None] - cells).sum(-1) == 1).astype(float)
    precision = np.diag(neighbours.sum(1)) - 0.9 * neighbours
    factor = np.linalg.cholesky(np.linalg.inv(precision))
    x, expected = rng.normal(size=64), rng.uniform(15, 60, 64)
    y = rng.poisson(expected * np.exp(0.2 * x + factor @ spread(rng, 64, 0.6)))

    def function(scale, form):
        a, sd = normal("a", 3), half_normal("sd", 3)
        if form == CENTRED:
            u = numpyro.sample("u", dist.MultivariateNormal(jnp.full(64, a), scale_tril=sd * factor))
        else:
            u = numpyro.deterministic("u", a + sd * (factor @ normal("z", 1, 64)))
        log_risk = u + normal("b", scale, loc=0.5) * x
        with numpyro.plate("area", 64):
            observe(dist.Poisson(expected * jnp.exp(log_risk)), y)

    return function


@model("mean_x sd_x error a b sigma", 2, 0.1, "error")
def measurement_error(rng):
    """A predictor that is measured twice. The fault is too much trust in the instrument."""
    truth = 1 + spread(rng, 100, 1.2)
    readings = truth + 0.6 * rng.normal(size=(2, 100))
    y = 0.5 + 0.8 * truth + rng.normal(size=100)

    def function(scale, form):
        mean_x, sd_x = normal("mean_x", 10), half_normal("sd_x", 5)
        error = numpyro.sample("error", dist.LogNormal(np.log(0.3), scale))
        a, b, sigma = normal("a", 10), normal("b", 5), half_normal("sigma", 5)
        with numpyro.plate("subject", 100):
            x = numpyro.sample("x", dist.Normal(mean_x, sd_x))
            with numpyro.plate("replicate", 2):
                numpyro.sample("reading", dist.Normal(x, error), obs=readings)
            observe(dist.Normal(a + b * x, sigma), y)

    return function


@model("home sd_ability", 10, 1, "sd_ability", forms=BOTH, bound=True)
def bradley_terry(rng):
    """A double round robin. The fault is a cap on how far teams may differ."""
    host, guest = np.nonzero(~np.eye(22, dtype=bool))
    strength = spread(rng, 22, 1.3)
    y = rng.binomial(1, expit(0.4 + strength[host] - strength[guest]))

    def function(cap, form):
        sd = numpyro.sample("sd_ability", dist.TruncatedNormal(0, 4, low=0, high=cap))
        home, ability = normal("home", 2), effects("ability", 0, sd, 22, form)
        with numpyro.plate("match", len(y)):
            observe(dist.Bernoulli(logits=home + ability[host] - ability[guest]), y)

    return function


@model("a tau sigma", 1, 0.001, "tau", forms=BOTH[:1])
def regularised_horseshoe(rng):
    """Half-t local scales and a fixed slab. The fault is a global scale that expects almost no signals."""
    x = rng.normal(size=(100, 30))
    y = 1 + x[:, :6] @ [1.2, -1, 0.8, -0.6, 0.5, 0.4] + rng.normal(size=100)
    slab = 2

    def function(scale, form):
        tau = numpyro.sample("tau", dist.HalfCauchy(scale))
        with numpyro.plate("predictor", 30):
            unbounded = tau * numpyro.sample("local", dist.FoldedDistribution(dist.StudentT(3)))
            sd = slab * unbounded / jnp.hypot(slab, unbounded)
            b = numpyro.deterministic("b", sd * numpyro.sample("z", dist.Normal()))
        observe(dist.Normal(normal("a", 10) + x @ b, half_normal("sigma", 5)), y)

    return function
