"""The detectors `svm` and `ddql`, whose parameters are averaged."""
