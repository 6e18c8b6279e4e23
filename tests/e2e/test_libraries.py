"""The libraries that `./run` installs do their usual work within the default limits."""

import subprocess

import pytest
from support.running import FORCE_COLD, counting, output_of, run
from support.service import PYTHON

STARTS = {"warm": None, "cold": FORCE_COLD}

# Each is keyed by the modules that it needs.
USES = {
    "numpy": ("import numpy; print(numpy.linalg.solve([[2, 0], [0, 4]], [2, 2]))", "[1.  0.5]"),
    "pandas": ("import pandas; print(pandas.Series([1, 2, 3]).groupby([0, 0, 1]).sum()[0])", "3"),
    "scipy": ("from scipy import integrate; print(round(integrate.quad(abs, 0, 2)[0]))", "2"),
    "sympy": ("import sympy; print(sympy.factor('x**2 - 1'))", "(x - 1)*(x + 1)"),
    "requests": ("import requests; print(requests.utils.quote('a b'))", "a%20b"),
    "PIL": ("from PIL import Image; Image.new('L', (2, 2)).save('a.jpg'); print(1)", "1"),
    "jinja2": ("import jinja2; print(jinja2.Template('{{ 6 * 7 }}').render())", "42"),
    "yaml": ("import yaml; print(yaml.safe_load('a: [1]'))", "{'a': [1]}"),
    "tqdm": ("import io, tqdm; print(sum(tqdm.tqdm(range(5), file=io.StringIO())))", "10"),
    "bs4 lxml": ("import bs4; print(bs4.BeautifulSoup('<p>a<b>c', 'lxml').b.text)", "c"),
    "tabulate": ("import pandas; print(pandas.Series([7]).to_markdown().split()[-2])", "7"),
    "cloudpickle": ("import cloudpickle as c; print(c.loads(c.dumps(lambda: 7))())", "7"),
    "openpyxl": (
        """
        import pandas
        pandas.DataFrame({"市": [12, 30]}).to_excel("a.xlsx")
        print(pandas.read_excel("a.xlsx")["市"].sum())
        """,
        "42",
    ),
    "pyarrow": (
        """
        import pandas
        pandas.DataFrame({"a": [12, 30]}).to_feather("a.arrow")
        print(pandas.read_feather("a.arrow").a.sum())
        """,
        "42",
    ),
    "docx": (
        """
        import docx
        document = docx.Document(); document.add_heading("報告"); document.save("a.docx")
        print(docx.Document("a.docx").paragraphs[0].text)
        """,
        "報告",
    ),
    "reportlab pypdf": (
        """
        import pypdf
        from reportlab.platypus import Paragraph, SimpleDocTemplate
        SimpleDocTemplate("a.pdf").build([Paragraph("Total <b>due</b>")])
        print(pypdf.PdfReader("a.pdf").pages[0].extract_text().strip())
        """,
        "Total due",
    ),
    "sklearn": (
        """
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import cross_val_score
        forest = RandomForestClassifier(5, n_jobs=-1, random_state=0)
        print(cross_val_score(forest, *load_iris(return_X_y=True), n_jobs=2).mean() > 0.9)
        """,
        "True",
    ),
    "statsmodels": (
        """
        import pandas, statsmodels.formula.api as smf
        table = pandas.DataFrame({"x": [1, 2, 3], "y": [3, 5, 7]})
        print(round(smf.ols("y ~ x", table).fit().params["x"]))
        """,
        "2",
    ),
    "plotly nbformat": (
        """
        import plotly.express as px
        px.bar(x=["a"], y=[4]).write_html("a.html")
        print("Plotly.newPlot" in open("a.html").read())
        """,
        "True",
    ),
    "seaborn": (
        """
        import seaborn
        seaborn.set_theme()
        axes = seaborn.barplot(x=["北京", "東京"], y=[4, 2]); axes.figure.savefig("a.png")
        print([int(bar.get_height()) for bar in axes.patches])
        """,
        "[4, 2]",
    ),
}


def skip_without(module):
    """Some releases lack these two, and another interpreter may lack any."""
    if module in ("pyarrow", "pypdf") or PYTHON != "/usr/bin/python3":
        check = f"import importlib.util as u; exit(not u.find_spec({module!r}))"
        if subprocess.run([PYTHON, "-c", check]).returncode:
            pytest.skip(f"{PYTHON} has no {module}")


@pytest.mark.parametrize("modules", USES)
def test_a_promised_library_works(client, modules):
    for module in modules.split():
        skip_without(module)
    code, printed = USES[modules]
    with counting(client, "cordon_starts_total") as starts:
        job = run(client, code)
    assert (job["stdout"], job["stderr"], job["denials"]) == (printed + "\n", "", [])
    assert starts == {"warm": 1}


@pytest.mark.parametrize("start", STARTS)
def test_charts_draw_chinese_japanese_and_korean(client, start):
    # Every character that a font lacks is drawn as the same box.
    code = """
        import matplotlib.pyplot as plt
        def picture(title):
            figure = plt.figure(figsize=(1, 1)); figure.suptitle(title); figure.canvas.draw()
            pixels = bytes(figure.canvas.buffer_rgba())
            figure.savefig("a.pdf"); figure.savefig("a.svg"); plt.close()
            return pixels
        titles = ["销售", "臺灣", "売上", "ひら", "カタ", "매출", "한국", "面 $m^2$", "积 $m^2$"]
        print(len({picture(title) for title in titles}))
    """
    job = run(client, code, env=STARTS[start])
    assert (job["stdout"], job["stderr"], job["denials"]) == ("9\n", "", [])


def test_a_font_that_the_program_chose_is_kept(client):
    code = """
        import matplotlib.pyplot as plt
        titles = plt.title("売上", family="Noto Sans CJK JP"), plt.xlabel("żółw")
        plt.savefig("a.png"); print([title.get_family() for title in titles])
    """
    assert output_of(client, code) == "[['Noto Sans CJK JP'], ['sans-serif']]\n"


def test_font_caches_are_not_built_again(client):
    code = """
        import glob, logging, subprocess
        open("matplotlibrc", "w").write("font.size: 7")
        logging.basicConfig(level="INFO")
        import matplotlib.pyplot as plt
        korean = subprocess.check_output(["/usr/bin/fc-list", ":lang=ko"])
        print(plt.title("a").get_size(), bool(korean))
        print(glob.glob("/home/user/.cache/fontconfig/*"))
    """
    job = run(client, code)
    assert (job["stdout"], job["stderr"]) == ("8.4 True\n[]\n", "")
