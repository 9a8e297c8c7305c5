"""Reports: one page, a workbook, and figures for a paper. They know nothing of the studies."""
