import numpy as np
import pytest

import jaxdiag as jd
from tests.fits import save_stan_csv


@pytest.fixture
def chain(tmp_path):
    return save_stan_csv(
        tmp_path / "chain.csv", {"mu": np.arange(8.0), "v.1": np.ones(8), "v.2": np.ones(8)}, warmup=3
    )


def test_chains_arrays_and_groups(tmp_path):
    def columns(chain):
        draws = 1000.0 * chain + 100 * np.arange(5)
        matrix = {f"m.{i}.{j}": draws + 10 * i + j for j in (1, 2, 3) for i in (1, 2)}
        densities = {"lprior": -draws, "lprior_a": draws, "log_lik.1": draws, "log_lik.2": draws}
        return {"divergent__": np.eye(5)[chain], **matrix, "one.1": draws, **densities}

    tree = jd.io.read(save_stan_csv(tmp_path / f"{c}.csv", columns(c)) for c in range(2))
    assert {name: group[next(iter(group.data_vars))].shape for name, group in tree.children.items()} == {
        "posterior": (2, 5, 2, 3),
        "log_prior": (2, 5),
        "log_likelihood": (2, 5, 2),
        "sample_stats": (2, 5),
    }
    np.testing.assert_array_equal(tree.posterior["m"][1, 4], 1400 + np.array([[11, 12, 13], [21, 22, 23]]))
    assert tree.posterior["one"].shape == (2, 5, 1)
    assert list(tree.log_prior.data_vars) == ["lprior", "lprior_a"]
    assert np.argwhere(tree.sample_stats["diverging"].values).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("settings", "dropped"),
    [
        ({"save_warmup": "1", "num_warmup": 4, "num_samples": 6}, 4),
        ({"save_warmup": "true", "num_warmup": 10, "num_samples": 16, "thin": 3}, 4),
        ({"save_warmup": "0 (Default)"}, 0),
        ({"save_warmup": "true", "algorithm": "fixed_param"}, 0),
    ],
)
def test_saved_warmup_is_dropped(tmp_path, settings, dropped):
    tree = jd.io.read(save_stan_csv(tmp_path / "a.csv", {"mu": np.arange(10.0)}, **settings))
    np.testing.assert_array_equal(tree.posterior["mu"], [np.arange(dropped, 10)])


def test_a_diagnostic_file_is_not_taken_for_a_chain(tmp_path):
    def saved_with(names):
        return save_stan_csv(tmp_path / "a.csv", {name: [1.0, 2.0] for name in names.split()})

    with pytest.raises(jd.InputError, match="diagnostic file, whose values are on the unconstrained scale"):
        jd.io.read(saved_with("energy__ tau z.1 p_tau p_z.1 g_tau g_z.1"))
    assert list(jd.io.read(saved_with("tau p_tau g_z")).posterior.data_vars) == ["tau", "p_tau", "g_z"]


def test_tuples_complex_numbers_and_non_finite_values(tmp_path):
    columns = {"z.real": [1], "z.imag": [2], "t:1": [np.nan], "t:2.1": [-np.inf]}
    posterior = jd.io.read(save_stan_csv(tmp_path / "a.csv", columns)).posterior
    np.testing.assert_equal({name: list(v.values[0]) for name, v in posterior.data_vars.items()}, columns)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\n\n").replace(",", ", "),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", ",\n"),
        lambda text: "".join(f"{line}{',' * (3 - line.count(','))}\n" for line in text.splitlines()),
        lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    ],
    ids=["CRLF", "BOM", "spaced", "no last newline", "trailing comma", "spreadsheet padding", "quoted"],
)
def test_harmless_changes_of_form(chain, resave):
    chain.write_bytes(resave(chain.read_text()).encode())
    np.testing.assert_array_equal(jd.io.read(chain).posterior["mu"], [[3, 4, 5, 6, 7]])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("sample (Default)", "optimize"), "optimiser's output, not MCMC"),
        (lambda text: text.replace("sample (Default)", "variational"), "variational output"),
        (lambda text: text.replace("sample (Default)", "pathfinder"), "Pathfinder"),
        (lambda text: "lp_approx__,lp__,x\n1,2,3\n", "an approximation"),
        (lambda text: "stepsize__,lp__,x\n1,2,3\n2,2,3\n", "seems to include warm-up"),
        (lambda text: "name,age\nA,3\n", "not CmdStan's CSV"),
        (lambda text: "My run,,\n" + text, "first line outside the comments, 'My run'"),
        (lambda text: text.replace(",", ";"), "not separated by commas"),
        (lambda text: text[: text.index("0,7,1") + 3], "line 17: 2 values for 4 columns"),
        (lambda text: text.replace("0,7,1,1\n", ""), "7 rows of draws where its settings give 8"),
        (lambda text: text.replace("0,5,1", "0,five,1"), "line 15: 'five' in column mu"),
        (lambda text: text + text, "a second header"),
        (lambda text: text[: text.index("0,0,1")], "no draws"),
        (lambda text: text.replace("thin = 1", "thin = 0"), "no valid num_warmup and thin"),
        (lambda text: text.replace("v.1,v.2", "v.2,v.1"), "columns of v are missing, repeated or out of"),
        (lambda text: text.replace("mu,v.1,v.2", "v,mu,v"), "columns of v"),
        (lambda text: text.replace("v.1", "v[1]"), r"column 'v\[1\]'"),
    ],
)
def test_refusals_name_the_file_and_the_cause(chain, damage, message):
    chain.write_text(damage(chain.read_text()))
    with pytest.raises(jd.InputError, match=f"chain.csv.*{message}"):
        jd.io.read(chain)


def test_chains_must_be_distinct_runs_of_one_model(tmp_path):
    first = save_stan_csv(tmp_path / "a.csv", {"mu": np.arange(5)})
    for columns, message in [
        ({"nu": np.arange(5)}, r"differ in columns \(mu, nu\)"),
        ({"mu": np.arange(4)}, "4 draws.*has 5"),
        ({"mu": np.arange(5)}, "hold the same draws"),
    ]:
        with pytest.raises(jd.InputError, match=message):
            jd.io.read([first, save_stan_csv(tmp_path / "b.csv", columns)])
