"""What is learnt from: a `Dataset`, its target, its split, and the encoding of its features."""
