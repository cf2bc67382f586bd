import shutil


def test_only_the_time_beside_a_compiler_counts_towards_the_timeout(project):
    for name in ("riscv-tt-elf-g++", "g++-12", "other"):
        shutil.copy(shutil.which("sleep"), project.root / name)
    project.sweep(
        "m",
        """
        import subprocess, time

        TIMEOUT = 1.5
        parameters = {"s": {"tool,then": [("riscv-tt-elf-g++", 0), ("g++-12", 600), ("other", 0)]}}

        def run(tool, then):
            subprocess.run([f"./{tool}", "2.5"], check=True)
            open(f"{tool}.done", "w").close()
            time.sleep(then)
            return True, ""
        """,
    )
    project("run", status=1)
    kinds = {row["params"]["tool"]: row["kind"] for row in project.json("query", "detail")}
    assert kinds == {"riscv-tt-elf-g++": None, "g++-12": "timeout", "other": "timeout"}
    assert (project.root / "g++-12.done").exists()
