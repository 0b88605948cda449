"""A text project from start to end, in a new folder. It needs pip install ".[text]"."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

ISSUES = {
    "billing": ["I was charged twice for my {}", "The invoice for the {} is wrong"],
    "delivery": ["My {} has not arrived", "Where is the parcel with my {}?"],
    "damage": ["The {} came cracked", "My {} broke after a day"],
}
things = ["lamp", "kettle", "chair", "phone", "radio"]
topics = {line.format(x): name for name, lines in ISSUES.items() for line in lines for x in things}
folder = Path(tempfile.mkdtemp(prefix="uqrl-texts-", dir="."))


def label(command: str) -> None:
    uqrl = Path(sys.executable).with_name("uqrl")
    subprocess.run([uqrl, "label", *command.split()], cwd=folder, check=True)


pd.DataFrame({"message": list(topics)}).to_csv(folder / "messages.csv", index=False)
label("init project messages.csv --text message --classes billing,delivery,damage")
label("next project -n 9 --out batch.csv")

batch = pd.read_csv(folder / "batch.csv")  # a person would do this in a spreadsheet
batch.assign(uqrl_label=batch["message"].map(topics)).to_csv(folder / "batch.csv", index=False)

label("add project batch.csv")
label("predict project --out all.csv")
result = pd.read_csv(folder / "all.csv")
print(f"9 labels: {(result['uqrl_prediction'] == result['message'].map(topics)).mean():.1%}")
