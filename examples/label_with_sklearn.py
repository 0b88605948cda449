"""A labeling loop round a scikit-learn model. The true labels stand in for a person."""

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from uqrl.acquisition import LabelingLoop

pixels, digits = load_digits(return_X_y=True)
pool, test, truth, test_truth = train_test_split(pixels / 16, digits, random_state=0)

loop = LabelingLoop(pool, model=LogisticRegression(C=10, max_iter=500))
for _ in range(5):
    rows = loop.ask(20)
    loop.tell(rows, truth[rows])
    print(f"{len(loop.labeled)} labels: {(loop.predict(test) == test_truth).mean():.1%}")
