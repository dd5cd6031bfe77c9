import unicodedata

import pytest

import jaxdiag as jd

LABEL = "Höhle 1"
TABLES = {
    jd.io.read_dates: "age,error,group\n3000,30,{}\n3010,30,{}\n",
    jd.io.read_samples: "phase,SiO2,FeO,sample\nGt,37,32,{}\nBi,35,20,{}\n",
}


@pytest.mark.parametrize("read", TABLES, ids=["dates", "analyses"])
@pytest.mark.parametrize(
    "slip", [LABEL.upper(), f"{LABEL}.", "Höhle\xa01", "Höhle \uff11", unicodedata.normalize("NFD", LABEL)]
)
def test_a_slip_in_a_label_does_not_split_its_rows(saved, read, slip):
    assert [len(read(saved(TABLES[read].format(LABEL, x))).items) for x in (LABEL, "Höhle 1.1")] == [1, 2]
    with pytest.raises(jd.InputError, match="differ only in"):
        read(saved(TABLES[read].format(LABEL, slip)))
