"""Failures written in the manner of common tools: each one's output, and what an excerpt of it must hold."""

FAILURES = {
    "pytest": (
        """\
=================================== FAILURES ===================================
______________________________ test_total_rounds _______________________________

    def test_total_rounds():
        cart = Cart([Item(price=10.005)])
>       assert cart.total() == 10.01
E       assert 10.0 == 10.01
E        +  where 10.0 = total()

tests/test_cart.py:31: AssertionError
=========================== short test summary info ============================
FAILED tests/test_cart.py::test_total_rounds - assert 10.0 == 10.01
======================== 1 failed, 812 passed in 41.07s ========================""",
        ["assert cart.total() == 10.01", "tests/test_cart.py:31", "test_cart.py::test_total_rounds", "1 failed, 812"],
    ),
    "jest": (
        """\
FAIL src/basket/Basket.test.tsx
  ● Basket › shows the discount

    expect(received).toBe(expected) // Object.is equality

    Expected: "9.00"
    Received: "10.00"

      40 |     render(<Basket />);
    > 41 |     expect(price()).toBe("9.00");
         |                     ^

      at Object.<anonymous> (src/basket/Basket.test.tsx:41:21)
      at run (node_modules/jest-circus/build/run.js:12:3)
Tests:       1 failed, 301 passed, 302 total""",
        ["Basket › shows the discount", 'Received: "10.00"', "Basket.test.tsx:41:21", "1 failed, 301 passed"],
    ),
    "go": (
        """\
--- FAIL: TestLease (0.00s)
panic: runtime error: index out of range [3] with length 3 [recovered]

goroutine 19 [running]:
testing.tRunner.func1.2({0x5f2a40, 0xc000018150})
\t/usr/local/go/src/testing/testing.go:1631 +0x24a
example.test/queue.(*Ring).Pop(...)
\t/src/queue/ring.go:58 +0x1d
FAIL\texample.test/queue\t0.012s""",
        ["TestLease", "index out of range [3]", "ring.go:58"],
    ),
    "cargo test": (
        """\
---- wire::tests::round_trip stdout ----
thread 'wire::tests::round_trip' panicked at src/wire.rs:88:9:
assertion `left == right` failed
  left: [1, 2]
 right: [2, 1]

test result: FAILED. 90 passed; 1 failed; 0 ignored""",
        ["wire::tests::round_trip", "src/wire.rs:88:9", "right: [2, 1]"],
    ),
    "rustc": (
        """\
error[E0308]: mismatched types
  --> src/main.rs:14:18
   |
14 |     let n: u32 = name;
   |            ---   ^^^^ expected `u32`, found `String`

error: could not compile `wire` (bin "wire") due to 1 previous error""",
        ["error[E0308]: mismatched types", "src/main.rs:14:18", "found `String`"],
    ),
    "gradle": (
        """\
InvoiceTest > addsTax() FAILED
    org.opentest4j.AssertionFailedError: expected: <119> but was: <100>
        at org.junit.jupiter.api.Assertions.assertEquals(Assertions.java:150)
        at shop.InvoiceTest.addsTax(InvoiceTest.java:27)

* What went wrong:
Execution failed for task ':billing:test'.""",
        ["addsTax() FAILED", "expected: <119> but was: <100>", "InvoiceTest.java:27", ":billing:test"],
    ),
    "maven": (
        """\
[ERROR] COMPILATION ERROR :
[ERROR] /src/main/java/shop/Tax.java:[12,8] cannot find symbol
  symbol:   class Rate
[INFO] BUILD FAILURE""",
        ["Tax.java:[12,8] cannot find symbol", "class Rate"],
    ),
    "tsc": (
        "src/api.ts(17,5): error TS2322: Type 'string' is not assignable to type 'number'.",
        ["src/api.ts(17,5): error TS2322"],
    ),
    "eslint": (
        """\
/src/web/menu.js
   3:10  warning  Unexpected console statement  no-console
  22:7   error    'open' is assigned a value but never used  no-unused-vars

✖ 2 problems (1 error, 1 warning)""",
        ["/src/web/menu.js", "no-unused-vars", "2 problems"],
    ),
    "mypy": (
        """\
shop/tax.py:9: error: Incompatible return value type (got "str", expected "int")  [return-value]
Found 1 error in 1 file (checked 80 source files)""",
        ["shop/tax.py:9", "Found 1 error"],
    ),
    "gcc and make": (
        """\
ring.c: In function 'pop':
ring.c:40:12: error: 'tail' undeclared (first use in this function)
   40 |     return tail;
make[1]: *** [Makefile:18: ring.o] Error 1""",
        ["ring.c:40:12: error: 'tail' undeclared", "Makefile:18"],
    ),
    "docker": (
        """\
#9 [4/6] RUN apt-get install -y libpq-devel
#9 1.204 Reading package lists...
#9 1.377 E: Unable to locate package libpq-devel
#9 ERROR: process "/bin/sh -c apt-get install -y libpq-devel" did not complete successfully: exit code: 100""",
        ["Unable to locate package libpq-devel", "exit code: 100"],
    ),
    "npm": (
        """\
npm ERR! code ERESOLVE
npm ERR! ERESOLVE unable to resolve dependency tree
npm ERR! Found: react@19.0.0
npm ERR! peer react@"^17" from old-slider@2.1.0""",
        ["code ERESOLVE", "old-slider@2.1.0"],
    ),
    "rspec": (
        """\
  1) Order ships on weekdays
     Failure/Error: expect(order.day).to eq(:monday)
       expected: :monday
            got: :sunday
     # ./spec/order_spec.rb:12:in 'block'""",
        ["Order ships on weekdays", "got: :sunday", "order_spec.rb:12"],
    ),
    "dotnet": (
        """\
  Failed Shop.Tests.TaxTests.Rounds [12 ms]
  Error Message:
   Assert.Equal() Failure: Values differ
     at Shop.Tests.TaxTests.Rounds() in /src/TaxTests.cs:line 19""",
        ["TaxTests.Rounds", "Values differ", "TaxTests.cs:line 19"],
    ),
    "shell": ("./release.sh: line 8: helm: command not found", ["helm: command not found"]),
}

# What each system prints before and after a job's own output.
SYSTEMS = {
    "github": (
        "##[group]Run make ci\nmake ci\nshell: /usr/bin/bash -e {0}\n##[endgroup]",
        "##[error]Process completed with exit code 2.\nPost job cleanup.\n[command]/usr/bin/git version",
    ),
    "gitlab": (
        'section_start:1:step_script\r\x1b[0KExecuting "step_script" stage of the job script\n$ make ci',
        "Cleaning up project directory and file based variables\nERROR: Job failed: exit code 2",
    ),
    "jenkins": ("[Pipeline] { (Test)\n+ make ci", "ERROR: script returned exit code 2\nFinished: FAILURE"),
    "none": ("", ""),
}
