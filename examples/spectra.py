"""Calibrate fat on spectra with holes, predict new samples, and find the faulty scan."""

from tables import spectra

from rankfill import PCR

X = spectra()
y = X.pop("fat")
train, new = X[:120], X[120:]

model = PCR().fit(train, y[:120])
print(f"R² in cross-validation {model.cv_r2_:.3f}, on new samples {model.score(new, y[120:]):.3f}")

lower, upper = model.predict_interval(new, level=0.9)
print(f"Sample {new.index[0]}: {lower[0]:.1f} to {upper[0]:.1f}% fat, measured {y.iloc[120]}")

found = model.diagnose(new)
worst = (found.residual / found.residual_limit).argmax()
wavelength = new.columns[found.residual_contributions[worst].argmax()]
print(f"Most unusual: sample {new.index[worst]}, above all at {wavelength} nm")
