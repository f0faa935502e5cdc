"""Translate a catalogue afresh, and judge the result with msgfmt and Translate Toolkit's pofilter.

    pip install polib translate-toolkit
    python benchmarks/catalogue_checks.py MODEL de.po [options of translate]

Messages with a printf placeholder get the flag c-format. A fault of pofilter's counts only if the
catalogue's own translation does not have it too.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import polib

CHECKS = ("printf", "variables", "xmltags", "urls", "newlines")


def pofilter_faults(file):
    faults = file.with_suffix(".faults.po")
    tests = [f"--test={check}" for check in CHECKS]
    command = [Path(sys.executable).with_name("pofilter"), "--progress=none", "--fuzzy", *tests]
    subprocess.run([*command, file, faults], check=True)
    return {
        (entry.msgctxt, entry.msgid, check)
        for entry in (polib.pofile(faults) if faults.exists() else ())
        for check in re.findall(r"\(pofilter\) (\w+)", entry.tcomment)
    }


def main(model, file, *options):
    with tempfile.TemporaryDirectory() as folder:
        human, machine = Path(folder, "human.po"), Path(folder, "machine.po")
        catalogue = polib.pofile(file)
        for entry in catalogue:
            if re.search(r"%[-+\d.]*[sdfx]", entry.msgid + entry.msgid_plural):
                entry.flags.append("c-format")
        catalogue.save(human)
        for entry in catalogue:
            entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
        catalogue.save(machine)

        files = ("--input", machine, "--output", machine)
        subprocess.run(
            [sys.executable, "-m", "kerasmt.translate", model, *files, *options], check=True
        )
        judge = ("msgfmt", "--check-format", "--use-fuzzy", "--output-file", Path(folder, "mo"))
        status = subprocess.run([*judge, machine], check=False).returncode
        filled = sum(entry.fuzzy for entry in polib.pofile(machine))
        new_faults = pofilter_faults(machine) - pofilter_faults(human)

    formatted = sum("c-format" in entry.flags for entry in catalogue)
    print(f"{filled} of {len(catalogue)} messages filled, of which {formatted} are c-format")
    print(f"msgfmt's status: {status}; new pofilter faults: {len(new_faults)}")
    for fault in sorted(new_faults, key=str):
        print(fault)


if __name__ == "__main__":
    main(*sys.argv[1:])
