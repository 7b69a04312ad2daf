"""What can be fitted and then predict: networks, linear models, trees and propagation."""
