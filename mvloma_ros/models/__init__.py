"""What a model is made from: the shipped weights, downloads, and the interface of a backbone."""
