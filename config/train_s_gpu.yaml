# A longer recipe for mvloma-s, sized for one large GPU. It has not been run.
textures: textures
tiles: 3000
steps: 20000
images: 48
views: [2, 3, 4, 4, 6, 8]
width: 512
height: 384
keypoints: 640
decay: 0.7
