"""Find the few genes that separate two tissues, without telling the model the tissue."""

from tables import genes

from rankfill import SparsePCA

X = genes()
tissue = X.pop("tissue")

model = SparsePCA(n_nonzero=10).set_output(transform="pandas").fit(X)
print("Chosen:", *sorted(model.selected_features_[0]))
print(model.transform(X).groupby(tissue).agg(["min", "max"]).round(1))
