#include "api/cli/bench/works.h"

#include <stddef.h>

const char *const work_names[] = {"print",      "numpy", "pandas", "plot", "session",
                                  "javascript", "bash",  "c",      NULL};

const struct work works[] = {
    {"python", "print(", ")"},
    {"python", "import numpy as np\nprint(int(np.array([", ", 1, -1]).sum()))"},
    {"python", "import pandas as pd\nframe = pd.DataFrame({'key': ['a', 'b', 'a'], 'value': [",
     ", 5, 0]})\nprint(frame.groupby('key')['value'].sum()['a'])"},
    {"python", "import matplotlib.pyplot as plt\nn = ",
     "\nplt.plot([1, n % 7, 3])\nplt.savefig('plot.png')\nprint(n)"},
    {"python", "print(", ")", .in_session = true},
    {"javascript", "console.log(", ");"},
    {"bash", "echo ", ""},
    {"c", "#include <stdio.h>\nint main(void) { printf(\"%lld\\n\", ", "LL); }"},
};
