"""The figures with which the dry bean study explores its data."""

from sklearn.decomposition import PCA

from gpusvm.report import data_charts
from gpusvm.studies.protocol.trial import Trial
from gpusvm.studies.sections.data import correlations, telling_numbers
from gpusvm.studies.sections.items import Items, table_of


def exploration(trial: Trial, n_kept: int) -> Items:
    encoded = trial.pipeline(None)[0].fit_transform(trial.X[trial.train])
    labels, pca = trial.y[trial.train], PCA(min(20, *encoded.shape), random_state=0).fit(encoded)
    shares, scores, few = (
        pca.explained_variance_ratio_,
        pca.transform(encoded),
        telling_numbers(trial, 5),
    )
    variance = {
        n: {"variance %": 100 * s, "cumulative %": 100 * c}
        for n, (s, c) in enumerate(zip(shares, shares.cumsum(), strict=True), 1)
    }
    note = (
        f"Of the standardised training rows. The {n_kept} that are kept hold"
        f" {shares[:n_kept].sum():.2%}."
    )
    scatter = "The columns that differ most between classes, for up to 1,200 rows."
    return [
        *(
            [data_charts.scatter_matrix("Scatter matrix", scatter, few, trial.y, trial.classes)]
            if few.shape[1] > 1
            else []
        ),
        *correlations(telling_numbers(trial, 30)),
        data_charts.andrews_curves(
            "Andrews curves",
            "Up to 250 training rows, with their principal components as Fourier coefficients.",
            scores[:, :n_kept],
            labels,
            trial.classes,
        ),
        data_charts.explained_variance(
            "Variance of the principal components", note, shares, n_kept
        ),
        table_of("Principal components", note, variance, "component"),
        data_charts.embeddings(
            "Principal component scores",
            "Up to 3,000 training rows.",
            {"PCA": scores},
            labels,
            trial.classes,
        ),
    ]
