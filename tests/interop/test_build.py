"""Compilers and make."""


def test_a_parallel_c_build(cordon):
    names = [f"part{n}" for n in range(8)]
    for n, name in enumerate(names):
        cordon.write(f"{name}.c", f"int {name}(void) {{ return {n}; }}\n")
    declarations = "".join(f"int {name}(void);\n" for name in names)
    total = " + ".join(f"{name}()" for name in names)
    cordon.write(
        "main.c",
        f'#include <stdio.h>\n{declarations}int main(void) {{ printf("%d\\n", {total}); }}\n',
    )
    cordon.write(
        "Makefile",
        "check: program\n\t@./program\n"
        "program: main.o parts.a\n\t$(CC) -o $@ $^\n"
        f"parts.a: {' '.join(f'{name}.o' for name in names)}\n\tar rcs $@ $^\n",
    )
    result = cordon("run", "--", "make", "-s", "-j4")
    assert (result.out, result.err) == ("28\n", "")
    cordon.host("make -q program; ./program")
    cordon.sh("git add *.c Makefile; git commit -qm 'Add the program'")
