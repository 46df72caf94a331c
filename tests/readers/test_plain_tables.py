import numpy as np
import pandas as pd
import pytest

from apportion import InputError

VALUES = [[1.5, -2.0], [0.25, 30.0], [4.0, 0.001]]
BODY = "1.5,-2\n0.25,30\n4,1e-3\n"
CLEAN = "a,b\n" + BODY

FORMS = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "   a      b\n 1.5 \t  -2 \n0.25     30\n   4  1D-03\n",
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'a,b\n"1,5",-2\n"0,25",30\n4,"0,001"\n',
    "typographic minus": CLEAN.replace("-2", "\N{MINUS SIGN}2"),
    "titles": "Posterior draws,\nExported, 5 May\n\n" + CLEAN,
    "empty rows and columns": ",,,,\n,a,,b,\n,1.5,,-2,\n\n,,,,\n,0.25,,30\n,4,,1e-3,,\n",
    "comments": '# a 5" pipe\na,b\n1.5,-2\n# half way\n0.25,30\n4,1e-3\n# done',
    "savetxt": "# a,b\n" + BODY,
    "write.csv": '"","a","b"\n"1",1.5,-2\n"1.1",0.25,30\n"3",4,1e-3\n',
    "write.table": '"a" "b"\n"1" 1.5 -2\n"1.1" 0.25 30\n"3" 4 1e-3\n',
    "write.table unquoted": "a\tb\n1\t1.5\t-2\n2\t0.25\t30\n3\t4\t1e-3\n",
    "pandas saved twice": ",Unnamed: 0,a,b\n0,0,1.5,-2\n1,1,0.25,30\n2,2,4,1e-3\n",
    "sorted by a column": "Draw,a,b\n2,0.25,30\n1,1.5,-2\n10,4,1e-3\n",
    "not from chains": ".chain,.iteration,.draw,a,b\nNA,NA,1,1.5,-2\nNA,NA,2,0.25,30\nNA,NA,3,4,1e-3\n",
    "sampler columns": "a,b,lp__,LnPosterior,accepted\n1.5,-2,-inf,1,yes\n0.25,30,1,1,no\n4,1e-3,1,NA,no\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    draws = read(FORMS[form])
    assert draws.names == ("a", "b")
    assert draws.values.tolist() == VALUES


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", ("x1", "x2")),
        ("# 7.5,8.5\n", ("x1", "x2")),
        ("0,1\n", ("0", "1")),
        ("dose,28\n", ("dose", "28")),
        ('"a[1,2]",λ\n', ("a[1,2]", "λ")),
        ("a[1,2],OMEGA(1,1)\n", ("a[1,2]", "OMEGA(1,1)")),
    ],
)
def test_headers(read, header, names):
    draws = read(header + BODY)
    assert (draws.names, draws.values.tolist()) == (names, VALUES)


@pytest.mark.parametrize("text", ["dose rate\n1.5\n2.25\n", "dose rate\n1,5\n2,25\n"])
def test_one_column(read, text):
    assert read(text).to_frame().to_dict("list") == {"dose rate": [1.5, 2.25]}


def test_logical_values(read):
    assert read("a,on\n0.5,TRUE\n0.7,false\n").to_frame()["on"].tolist() == [True, False]


def test_files_and_their_interleaved_chains_are_kept_apart(read):
    draws = read("CHAIN,a,b\n1,10,0\n2,20,0\n1,11,0\n2,21,0\n", "b,a\n0,30\n0,31\n")
    assert draws.values[:, 0].tolist() == [10, 11, 20, 21, 30, 31]
    assert draws.chains.tolist() == [0, 0, 1, 1, 2, 2]


def test_unselected_columns_may_hold_anything(read):
    text = 'a,remark,b\n1.5,"two\nlines, 1,5",-2\n0.25,,30\n4,#N/A,1e-3\n'
    assert read(text, select="a,b").values.tolist() == VALUES
    with pytest.raises(InputError, match="`oops` on line 6"):
        read(text + "oops,,1\n", select="a,b")


def test_log_weights_share_one_scale_across_files(read):
    assert read("a,.log_weight\n1,0\n", "a,.log_weight\n2,-1\n").weights == pytest.approx([1, 1 / np.e])


def test_a_weight_column_is_an_input_until_named(read):
    text = "a,weight\n1.5,70\n2.5,80\n"
    assert read(text).names == ("a", "weight")
    draws = read(text, weights="weight")
    assert (draws.names, draws.weights.tolist()) == (("a",), [70, 80])


def test_a_long_file_is_read_to_the_last_bit(read):
    values = np.random.default_rng(0).lognormal(sigma=30, size=(6_000, 10))
    assert np.array_equal(read(pd.DataFrame(values).add_prefix("p").to_csv()).values, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n", "no rows"),
        ("\n# nothing\n,,\n", "only blank lines"),
        ("a,a\n" + BODY, "More than one column .* `a`"),
        ("a,b\n\n1.5,high\n" + BODY, "`b` holds `high` on line 3 of .*fit-1.csv.*select="),
        (CLEAN + "1_2,3\n", "`1_2` on line 5"),
        (CLEAN + "#DIV/0!,3\n", "`a` is missing on line 5"),
        (CLEAN + "5,NA\n", "`b` is missing on line 5"),
        (CLEAN + "5", "1 value on line 5 .* cut short"),
        (CLEAN + "5,6,7\n", "3 values on line 5"),
        (CLEAN + '5,"6\n7,8\n', "line 5 .* quotation mark"),
        (CLEAN + CLEAN, "header comes again on line 5"),
        ("a\n1.5\t2\n2.5\t3\n", "2 values on line 2"),
        ("a,,b\n1,2,3\n", "Column 2 has no name"),
        ("a,b\nmg,kg\n" + BODY, "line 1 .* line 2 .* header"),
        (",a,b\n1,x,y\n2,0.5,1\n3,0.7,2\n", "line 1 .* line 2 .* header"),
        (",a\n1,0.5\n2,0.7\nMittel,0.6\n", "line 4 .* called `Mittel`"),
        ("draw,a\n1,0.5\n2,0.7\nSumme,1.2\n", "`Summe` on line 4"),
        ("a;b\n1,234;5\n12,500;6\n", "`1,234` on line 2 .* decimals or thousands"),
        ("a;b\n1,5;5\n2,5;1.234\n", "both commas .* and points"),
        ("chain,draw,i,value\n1,1,1,0.5\n1,1,2,0.7\n", "long form"),
        ("TABLE NO.  1: First Order\n ITERATION THETA1 OBJ\n 0 0.5 9\n -1000000000 0.6 8\n", "NONMEM"),
    ],
)
def test_bad_tables_name_their_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_column_of_a_few_labels_is_categorical_across_files(read):
    draws = read("a,arm\n0.5,none\n0.6, low dose\n0.7,none\n", "arm;a\nhigh;1,5\nnone;2,5\nhigh;3,5\n")
    assert draws.categories == {"arm": ["none", "low dose", "high"]}
    assert draws.values[:, 1].tolist() == [0, 1, 0, 2, 0, 2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["x", "y", "NA", "x"], "`c` is missing on line 4"),
        (["None"] * 4, "`c` is missing on line 2"),
        (["r1", "r2", "r3", "r4"], "`r1` on line 2 .* identifiers"),
        (["2", "TRUE", "3", "4"], "`TRUE` on line 3"),
        (["x"] * 30_000 + ["2"], "`x` on line 2"),
    ],
)
def test_text_that_is_no_category_is_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read("a,c\n" + "".join(f"0.5,{cell}\n" for cell in cells))


def test_a_few_of_many_columns_are_cut_out_exactly(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 400))).add_prefix("λ")
    text = frame.to_csv(index=False)
    assert np.array_equal(read(text, select="λ0,λ17,λ399").values, frame[["λ0", "λ17", "λ399"]])
    with pytest.raises(InputError, match="399 values on line 31"):
        read(text.rpartition(",")[0], select="λ0")
    lines = text.splitlines(keepends=True)
    with pytest.raises(InputError, match="401 values on line 3"):  # One line's spare value must not fill another's gap.
        read("".join([*lines[:2], "1," + lines[2], lines[3].partition(",")[2], *lines[4:]]), select="λ0")
    assert np.array_equal(read("".join([*lines[:9], "," * 399 + "\n", *lines[9:]]), select="λ5").values, frame[["λ5"]])
