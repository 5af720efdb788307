"""MSM-FR as published in "A Natural Gas Energy Metering Method Based on Density-Sound Velocity
Correlation": its data set, models and study. Tables and sections are that paper's.
"""
