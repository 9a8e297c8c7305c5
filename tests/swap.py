"""A pytest plugin that puts our classes in the place of scikit-learn's, for its own test files."""

import sklearn.model_selection
import sklearn.svm

import gpusvm

for module, names in {
    sklearn.svm: ["SVC", "SVR"],
    sklearn.model_selection: ["GridSearchCV", "RandomizedSearchCV"],
}.items():
    vars(module).update({name: getattr(gpusvm, name) for name in names})
