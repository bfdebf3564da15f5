"""The geometry of the charts. Positions are percentages, and templates/charts.html draws them."""
