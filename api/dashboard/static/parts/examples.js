// The playground's examples, as /execute bodies. Each is harmless to run.

export const EXAMPLES = {
  "Streamed output": {
    language: "python",
    code: `import time

for step in range(1, 6):
    print(f"step {step} of 5")
    time.sleep(0.4)
print("done")
`,
  },
  "A plot": {
    language: "python",
    code: `import matplotlib.pyplot as plt
import numpy as np

t = np.linspace(0, 10, 400)
plt.figure(figsize=(7, 3))
plt.plot(t, np.exp(-t / 4) * np.cos(3 * t))
plt.title("A damped wave")
plt.show()
`,
  },
  "An exception": {
    language: "python",
    code: `def mean(values):
    return sum(values) / len(values)

print(mean([3, 4, 8]))
print(mean([]))
`,
  },
  "Rich results": {
    language: "python",
    code: `class Report:
    def _repr_markdown_(self):
        return "## Sales\\n\\n| Region | Units |\\n|---|---|\\n| north | **42** |\\n| south | 7 |"

print("The report:")
display(Report())
print("Its data:")
display({"north": 42, "south": 7})
`,
  },
  "A tool call": {
    language: "python",
    tools: [{ name: "get_weather", description: "The temperature in a city now." }],
    code: `import tools

# The page asks you for the result. Try 21, or raise an error.
print("Oslo:", tools.get_weather(city="Oslo"))
`,
  },
  "Graded output": {
    language: "python",
    stdin: "20 22\n",
    expected_output: "42\n",
    code: `print(sum(map(int, input().split())))
`,
  },
  "A blocked program": {
    language: "python",
    code: `import base64
import os

if False:  # it never runs, but the rules see through it all the same
    os.system(base64.b64decode("cm0gLXJmIC8=").decode())
`,
  },
  JavaScript: {
    language: "javascript",
    stdin: "the cat and the hat and the bat",
    code: `const counts = {};
for (const word of require("fs").readFileSync(0, "utf8").split(/\\s+/)) {
  counts[word] = (counts[word] ?? 0) + 1;
}
console.log(counts);
`,
  },
  TypeScript: {
    language: "typescript",
    code: `interface Point {
  x: number;
  y: number;
}

const distance = ({ x, y }: Point): number => Math.hypot(x, y);
console.log(distance({ x: 3, y: 4 }));
`,
  },
  Bash: {
    language: "bash",
    code: `echo "I am $(whoami), in $PWD"
seq 1 5 | tee numbers.txt | paste -sd+
`,
  },
  C: {
    language: "c",
    code: `#include <stdio.h>

int main(void)
{
    for (int n = 1; n <= 5; n++)
        printf("%d cubed is %d\\n", n, n * n * n);
}
`,
  },
  "C++": {
    language: "cpp",
    code: `#include <cstdio>
#include <initializer_list>

int main()
{
    for (auto n : {2, 3, 5, 7})
        std::printf("%d is prime\\n", n);
}
`,
  },
  Java: {
    language: "java",
    stdin: "20 22",
    code: `import java.util.Scanner;

public class Sum {
    public static void main(String[] args) {
        Scanner input = new Scanner(System.in);
        System.out.println(input.nextInt() + input.nextInt());
    }
}
`,
  },
  Go: {
    language: "go",
    code: `package main

import "fmt"

func main() {
	answers := make(chan int)
	go func() { answers <- 6 * 7 }()
	fmt.Println(<-answers)
}
`,
  },
  Rust: {
    language: "rust",
    code: `fn main() {
    let squares: Vec<u32> = (1..=5).map(|n| n * n).collect();
    println!("{squares:?}");
}
`,
  },
  R: {
    language: "r",
    code: `fit <- lm(mpg ~ wt, data = mtcars)
print(coef(fit))
`,
  },
  Ruby: {
    language: "ruby",
    code: `words = %w[the cat and the hat]
words.tally.each { |word, count| puts "#{word}: #{count}" }
`,
  },
  PHP: {
    language: "php",
    code: `<?php
foreach (["tea" => 3, "cake" => 4.5] as $item => $price) {
    printf("%-5s %.2f\\n", $item, $price);
}
`,
  },
};
