"""Slow, obvious NumPy versions of what the kernels compute."""

import numpy as np


def kernel_matrix(X, Z, kernel="rbf", gamma=1.0, coef0=0.0, degree=3):
    if kernel == "rbf":
        return np.exp(-gamma * ((X[:, None] - Z) ** 2).sum(axis=2))
    products = X @ Z.T
    if kernel == "hybrid":
        return coef0 * kernel_matrix(X, Z, "rbf", gamma) + (1 - coef0) * (gamma * products + 1) ** 2
    if kernel == "linear":
        return products
    return (
        (gamma * products + coef0) ** degree
        if kernel == "poly"
        else np.tanh(gamma * products + coef0)
    )


def gap(K, p, lo, hi, beta):
    """LIBSVM's measure of how far β is from optimal."""
    g = p - K @ beta
    return g[beta < hi].max(initial=-np.inf) - g[beta > lo].min(initial=np.inf)


def objective(K, p, beta):
    return beta @ K @ beta / 2 - p @ beta


def solve(K, p, lo, hi, tol=1e-6):
    """Minimise ½βᵀKβ − pᵀβ with Σβ = 0 and lo ≤ β ≤ hi, by the most violating pair."""
    beta = np.zeros(len(p))
    while gap(K, p, lo, hi, beta) > tol:
        g = p - K @ beta
        i, j = np.where(beta < hi, g, -np.inf).argmax(), np.where(beta > lo, g, np.inf).argmin()
        step = min(
            (g[i] - g[j]) / max(K[i, i] + K[j, j] - 2 * K[i, j], 1e-12),
            hi[i] - beta[i],
            beta[j] - lo[j],
        )
        beta[i], beta[j] = min(beta[i] + step, hi[i]), max(beta[j] - step, lo[j])
    return beta
