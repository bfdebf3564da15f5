"""`fogward experiment fedsvm`: a federated SVM on smart meters under fog nodes."""
