"""Lets an estimator take routed weights without a request, wherever scikit-learn's own do."""

from typing import TYPE_CHECKING

from sklearn.utils import metadata_routing

if TYPE_CHECKING or not hasattr(metadata_routing, "AutoRequestMixin"):

    class RequestsWeights:
        """In scikit-learn 1.9, every request is made by hand."""

else:
    RequestsWeights = metadata_routing.AutoRequestMixin
